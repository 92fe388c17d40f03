/* locum-injector: the proxy that puts real credentials into agents' requests. */
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "injector/enrolment.h"
#include "injector/joined.h"
#include "injector/process.h"
#include "injector/supervised.h"

#define EXIT_USAGE 2

static const char USAGE[] =
    "Usage: " INJECTOR_PROGRAM " [--enrol NAME]\n"
    "\n"
    "Runs the proxy apart from its brokers, and joins those that config.json names in\n"
    "join.brokers. That file is in $LOCUM_HOME, or else in ~/.config/locum; docs/injectors.md\n"
    "describes it. On one machine you need only `locum serve`, which starts its own injector.\n"
    "\n"
    "  --enrol NAME  Make this injector's key, if it has none, and print the entry for\n"
    "                link.injectors in the brokers' config.json\n"
    "  --help        Show this help\n"
    "  --version     Show the version\n"
    "\n"
    "Example:\n"
    "  " INJECTOR_PROGRAM " --enrol build\n";

struct arguments {
    const char *enrol;
    bool help, version;
};

static bool parse_fd(const char *text, int *out)
{
    uint64_t fd = 0;
    bool ok = slice_to_u64(slice_of(text), INT_MAX, &fd) && fd > STDERR_FILENO;

    *out = (int)fd;
    return ok;
}

static bool use_log_format(const char *name)
{
    for (size_t i = 0; LOG_FORMAT_NAMES[i]; i++) {
        if (strcmp(name, LOG_FORMAT_NAMES[i]) == 0) {
            log_set_format((enum log_format)i);
            return true;
        }
    }
    return false;
}

static bool take_option(int option, struct arguments *arguments, struct injector *injector)
{
    switch (option) {
    case 'h':
        return arguments->help = true;
    case 'v':
        return arguments->version = true;
    case 'e':
        arguments->enrol = optarg;
        return true;
    case 'l':
        return parse_fd(optarg, &injector->target.channel);
    case 's':
        injector->spool_folder = optarg;
        return true;
    case 'f':
        return parse_fd(optarg, &injector->listen_fd);
    case 'r':
        return parse_fd(optarg, &injector->run_fd);
    case 'p':
        return parse_fd(optarg, &injector->local_fd);
    case 'm':
        return parse_fd(optarg, &injector->metrics_broker_fd);
    case 'o':
        return use_log_format(optarg);
    default:
        return false;
    }
}

static bool parse_arguments(int argc, char **argv, struct arguments *arguments,
                            struct injector *injector)
{
    static const struct option options[] = {
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
        { "enrol", required_argument, NULL, 'e' },
        { "enroll", required_argument, NULL, 'e' },
        /* The rest are for a broker to give. */
        { "link-fd", required_argument, NULL, 'l' },
        { "listen-fd", required_argument, NULL, 'f' },
        { "local-fd", required_argument, NULL, 'p' },
        { "run-fd", required_argument, NULL, 'r' },
        { "metrics-fd", required_argument, NULL, 'm' },
        { "log-format", required_argument, NULL, 'o' },
        { "spool", required_argument, NULL, 's' },
        { NULL, 0, NULL, 0 },
    };

    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (!take_option(option, arguments, injector))
            return false;
    }
    int given = (injector->listen_fd >= 0) + (injector->run_fd >= 0) + !!injector->spool_folder;
    return optind == argc &&
           (injector->target.channel >= 0 ? given == 3 && !arguments->enrol : given == 0);
}

static bool run_from_config(const struct arguments *arguments, struct injector *injector,
                            struct err *err)
{
    OWNED(paths_free) struct paths paths = { 0 };
    OWNED(config_free) struct config config = { 0 };
    bool ok = paths_find(&paths, err) && config_load(&paths, &config, err);

    if (arguments->enrol)
        return ok && enrolment_print(arguments->enrol, config.join.key_file, err);
    log_set_format(config.log_format);
    return ok && joined_run(injector, &paths, &config, err);
}

int main(int argc, char **argv)
{
    struct injector injector = INJECTOR_INIT;
    struct arguments arguments = { 0 };
    struct err err;

    log_init(INJECTOR_PROGRAM, LOG_INFO);
    if (!parse_arguments(argc, argv, &arguments, &injector)) {
        fputs(USAGE, stderr);
        return EXIT_USAGE;
    }
    if (arguments.help || arguments.version) {
        fputs(arguments.help ? USAGE : INJECTOR_PROGRAM " " LOCUM_VERSION "\n", stdout);
        return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }

    /* What it was left by mistake would be a way out of its confinement. A broker leaves nothing.
     */
    if (injector.target.channel < 0)
        closefrom(STDERR_FILENO + 1);

    bool ok = process_prepare(&err);
    if (ok) {
        id_generate("inj", injector.target.instance);
        ok = injector.target.channel >= 0 ? supervised_run(&injector, &err)
                                          : run_from_config(&arguments, &injector, &err);
        process_finish();
    }
    if (!ok)
        log_failure(LOG_ERROR, arguments.enrol ? "cannot enrol" : "cannot start", &err);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
