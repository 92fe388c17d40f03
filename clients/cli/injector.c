/* locum injector */
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/output.h"

static bool handle_injector_list(struct call *call, struct err *err)
{
    static const struct field columns[] = {
        { "NAME", "name", NULL },
        { "INSTANCE", "instance", NULL },
        { "STATE", "state", NULL },
        { "ADDRESS", "address", NULL },
        { "VERSION", "version", NULL },
        { "JOINED", "joined_at", format_time },
        { "SCOPES", "scopes", NULL },
        { "PROBLEM", "problem", NULL },
        { 0 },
    };

    return request_list(call, "/v1/injectors", columns,
                        "No injectors. Enrol one in link.injectors, or set injector.listen.", err);
}

/* clang-format off */
const struct command injector_commands[] = {
    {
        .name = "injector list",
        .summary = "List the injectors, and whether each is serving",
        .example = "locum injector list",
        .handle = handle_injector_list,
    },
    { 0 },
};
/* clang-format on */
