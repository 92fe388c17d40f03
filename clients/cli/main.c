/* locum: the command line. */
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/api.h"
#include "clients/cli/complete.h"
#include "clients/cli/help.h"
#include "clients/cli/names.h"
#include "clients/cli/unknown.h"
#include "clients/output.h"

/* Otherwise a socket could take the place of a closed stream, and be printed to. Each is opened
 * the wrong way round, so that using it still fails. */
static bool fill_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd)
            return false;
    }
    return true;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool run(const struct command *command, char **words, bool json, int *exit_status,
                struct err *err)
{
    OWNED(call_free) struct call call = { 0 };

    if (!call_parse(command, words, &call, err))
        return false;
    call.json = call.json || json;
    if (call.help) {
        help_print_command(command);
    } else if (!api_use_oidc_token(call_text(&call, "oidc-token-file"), err) ||
               !command->handle(&call, err)) {
        names_suggest(err);
        return false;
    }
    *exit_status = call.exit_status;
    return true;
}

static bool dispatch(char **words, int *exit_status, struct err *err)
{
    bool json = words[0] && strcmp(words[0], "--json") == 0;
    const struct command *command;
    const char *first;

    words += json;
    if (!words[0]) {
        help_print_commands(NULL);
        *exit_status = EXIT_USAGE;
        return true;
    }
    if (strcmp(words[0], COMPLETE_COMMAND) == 0) {
        complete_words(words + 1);
        return true;
    }
    first = asks_for_help(words[0]) ? "help" : words[0];
    command = command_find(strcmp(first, "--version") == 0 ? "version" : first, words[1]);
    if (!command) {
        if (!command_group_exists(first) || !words[1] || !asks_for_help(words[1]))
            return refuse_unknown_command(first, words[1], err);
        help_print_commands(first);
        return true;
    }
    if (run(command, words + (strchr(command->name, ' ') ? 2 : 1), json, exit_status, err))
        return true;
    if (err->kind == &ERR_USAGE && !err->hint[0])
        err_set_hint(err, "See 'locum %s --help'.", command->name);
    return false;
}

int main(int argc, char **argv)
{
    int exit_status = EXIT_SUCCESS;
    struct err err, ignored;

    setlocale(LC_CTYPE, ""); /* for the width of characters */
    if (argc < 1 || !fill_closed_streams() || !base_init() || signal(SIGPIPE, SIG_IGN) == SIG_ERR) {
        print_note("locum: cannot initialise");
        return EXIT_FAILURE;
    }
    if (dispatch(argv + 1, &exit_status, &err) && output_flush(&err))
        return exit_status;
    /* What was printed before the failure comes before its message. */
    if (output_flush(&ignored) || err.kind != &ERR_OUTPUT_CLOSED)
        print_failure(&err);
    return err.kind == &ERR_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
