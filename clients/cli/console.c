/* locum console, and locum session */
#include "clients/browser.h"
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/output.h"
#include "common/paths.h"

#define SESSIONS "/v1/sessions"

static bool open_link(const char *url, struct err *err)
{
    OWNED(paths_free) struct paths paths = { 0 };
    const char *page = NULL;

    /* A sandbox never sees the folder of the sockets. */
    return paths_find(&paths, err) && paths_create(&paths, err) &&
           path_absolute("console.html", paths.run_dir, &paths.arena, &page, err) &&
           browser_open_privately(url, page, err);
}

/* The link is alone on standard output, for a script that opens it in its own way. */
static bool handle_console(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *link = NULL;
    struct err not_opened;

    if (!request_send(call, "POST", "/v1/console/links", &link, err))
        return false;
    if (printed_as_json(call, link))
        return true;

    const char *url = text_of(link, "url");
    bool opens = !call_flag(call, "no-browser") && browser_available();
    print_note("%s It signs in once, within 5 minutes.",
               opens ? "Opening the console. If no page appears, use this link."
                     : "Open this link in a browser.");
    print_line("%s", url);
    if (!output_flush(err))
        return false;
    if (opens && !open_link(url, &not_opened))
        print_warning("%s", not_opened.message);
    return true;
}

static bool handle_session_list(struct call *call, struct err *err)
{
    static const struct field columns[] = {
        { "ID", "id", NULL },
        { "NAME", "name", NULL },
        { "ROLE", "role", NULL },
        { "STATE", "state", NULL },
        { "SINCE", "created_at", format_time },
        { "EXPIRES", "expires_at", format_time },
        { 0 },
    };

    return request_list(call, SESSIONS, columns,
                        "Nobody is signed in to the console. Open it with 'locum console'.", err);
}

static bool handle_session_end(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *ended = NULL;

    if (!request_item(call, "DELETE", SESSIONS, NULL, &ended, err))
        return false;
    if (!printed_as_json(call, ended))
        print_line("Ended session %s of %s.", text_of(ended, "id"), text_of(ended, "name"));
    return true;
}

/* clang-format off */
const struct command console_commands[] = {
    {
        .name = "console",
        .summary = "Open the web console, with a one-time link",
        .flags = FLAGS(SWITCH("no-browser", "Only print the link"), REASON),
        .details =
            "Whoever opens the link first is signed in as you, for 12 hours.\n",
        .example = "locum console",
        .handle = handle_console,
    }, {
        .name = "session list",
        .summary = "List who is signed in to the console, and the unused links",
        .example = "locum session list",
        .handle = handle_session_list,
    }, {
        .name = "session end",
        .summary = "Sign a session out, or cancel a link",
        .arguments = { "ID" },
        .flags = FLAGS(REASON),
        .example = "locum session end ses_7kq2m9xw4hbt6d0c3nfa --reason 'lost laptop'",
        .handle = handle_session_end,
    },
    { 0 },
};
/* clang-format on */
