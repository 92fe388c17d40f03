/* locum canary */
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/output.h"

#define CANARIES "/v1/canaries"

/* The value is alone on standard output, so that it can go straight to where it is planted. */
static bool handle_canary_add(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *canary = NULL;
    const char *name = call->arguments[0];

    if (!request_create(call, CANARIES, &canary, err))
        return false;
    if (!printed_as_json(call, canary))
        print_line("%s", text_of(canary, "value"));
    if (!output_flush(err)) {
        err->kind = &ERR_INTERNAL; /* worth a message even if the reader left */
        return fail_hint(err, "The value is lost: run 'locum canary remove %s', and add it again.",
                         name);
    }
    if (!call->json) {
        print_note("Added canary %s. Its value is shown only this once.", name);
        print_note("Plant it where no agent has reason to look: a request that carries it, even "
                   "in a prompt, ends that agent's tokens.");
    }
    return true;
}

static bool handle_canary_list(struct call *call, struct err *err)
{
    static const struct field columns[] = {
        { "NAME", "name", NULL },     { "PRESET", "preset", NULL },
        { "TRIPS", "trips", NULL },   { "LAST TRIPPED", "tripped_at", format_time },
        { "REASON", "reason", NULL }, { 0 },
    };

    return request_list(call, CANARIES, columns,
                        "No canaries. Make one with 'locum canary add NAME'.", err);
}

static bool handle_canary_remove(struct call *call, struct err *err)
{
    return request_remove(call, CANARIES, "canary", err);
}

/* clang-format off */
const struct command canary_commands[] = {
    {
        .name = "canary add",
        .summary = "Make a decoy credential, to plant where a thief would look",
        .arguments = { "NAME" },
        .flags = FLAGS(
            TEXT("preset", "PRESET", "preset", "Look like its key (default: the one called NAME)"),
            TEXT("shape", "SHAPE", "shape", "Or like this, as in 'acme_{alnum:32}'"),
            REASON),
        .details =
            "The value is printed once, alone on standard output. A request that carries it is\n"
            "blocked, its token's family is revoked, and its agent identity is disabled.\n",
        .example = "locum canary add admin --preset github >old/admin-token.txt",
        .handle = handle_canary_add,
    }, {
        .name = "canary list",
        .summary = "List the canaries, and how often each has tripped",
        .example = "locum canary list",
        .handle = handle_canary_list,
    }, {
        .name = "canary remove",
        .summary = "Stop looking for a canary",
        .arguments = { "NAME" },
        .flags = FLAGS(REASON),
        .example = "locum canary remove admin",
        .handle = handle_canary_remove,
    },
    { 0 },
};
/* clang-format on */
