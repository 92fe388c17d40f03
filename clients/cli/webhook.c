/* locum webhook */
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/output.h"

static bool handle_webhook_test(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *answer = NULL;

    if (!request_send(call, "POST", "/v1/webhooks/test", &answer, err))
        return false;

    const json_t *items = json_object_get(answer, "items");
    if (json_array_size(items) == 0) {
        err_set(err, &ERR_NOT_FOUND, "the daemon has no webhook");
        return fail_hint(err, "Add one under 'webhooks' in config.json, and restart Locum. "
                              "docs/webhooks.md says how.");
    }
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        bool delivered = json_is_true(json_object_get(item, "delivered"));
        long long waiting = number_of(item, "waiting");

        if (!delivered)
            call->exit_status = 1;
        if (printed_as_json(call, item))
            continue;
        if (delivered)
            print_line("%s: delivered", text_of(item, "name"));
        else
            print_line("%s: not delivered: %s. %s", text_of(item, "name"), text_of(item, "problem"),
                       text_of(item, "hint"));
        if (waiting > 0)
            print_line("  Earlier messages still waiting: %lld", waiting);
    }
    return true;
}

/* clang-format off */
const struct command webhook_commands[] = {
    {
        .name = "webhook test",
        .summary = "Send a test message to each webhook in config.json",
        .example = "locum webhook test",
        .handle = handle_webhook_test,
    },
    { 0 },
};
/* clang-format on */
