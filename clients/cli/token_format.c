#include "clients/cli/token_format.h"

#include <fcntl.h>
#include <unistd.h>

#include "clients/cli/table.h"
#include "clients/output.h"
#include "clients/run/stubs.h"
#include "clients/text.h"
#include "common/encoding.h"
#include "common/policy/secret.h"

#define DEFAULT_CA_FILE "/etc/locum/ca.pem"
#define VALUE_MAX_LEN (64 * KIB)

struct listing {
    bool for_docker;
    struct origin proxy;
};

/* Output escapes what a terminal would act on, which would change a value. */
static bool prints_unchanged(struct slice text)
{
    OWNED(buf_free) struct buf escaped = BUF(VALUE_MAX_LEN);

    terminal_escape(text, &escaped);
    return buf_ok(&escaped) && escaped.len == text.len;
}

static bool check_inner_path(const struct call *call, const char *flag, struct err *err)
{
    const char *path = call_text(call, flag);

    return !path || environment_takes_path(path) ||
           fail(err, &ERR_USAGE,
                "--%s takes an absolute path in the sandbox, without control characters", flag);
}

bool token_format_check(const struct call *call, struct err *err)
{
    if (call_flag(call, "stubs-at") && !call_flag(call, "stubs"))
        return fail(err, &ERR_USAGE, "--stubs-at goes with --stubs");
    if (!check_inner_path(call, "stubs-at", err))
        return false;
    if (!call_flag(call, "format"))
        return !call_flag(call, "ca-file") || fail(err, &ERR_USAGE, "--ca-file goes with --format");
    if (call->json)
        return fail(err, &ERR_USAGE, "give --format or --json, not both");
    return check_inner_path(call, "ca-file", err);
}

bool token_write_stubs(const struct call *call, const json_t *token,
                       struct environment *environment, struct err *err)
{
    const char *folder = call_text(call, "stubs"), *inside = call_text(call, "stubs-at");
    const json_t *files = stubs_of(token);

    if (!folder) {
        if (files && !call->json)
            print_note("Clients of '%s' read a stub file, which --stubs FOLDER would write.",
                       text_of(json_array_get(files, 0), "secret"));
        return true;
    }
    if (!stubs_validate(token, err) ||
        !path_absolute(folder, NULL, &environment->arena, &folder, err) ||
        !stubs_export(token, folder, err))
        return false;
    for (size_t i = 0; i < json_array_size(files); i++) {
        if (!stub_set_variables(json_array_get(files, i), inside ? inside : folder, environment,
                                err))
            return false;
    }
    return true;
}

void print_export(const char *indent, struct slice name, struct slice value)
{
    OWNED(buf_free) struct buf quoted = BUF(VALUE_MAX_LEN);

    shell_quote(value, &quoted);
    if (!buf_ok(&quoted))
        output_note_no_memory();
    print_line("%sexport %.*s=%.*s", indent, SLICE_ARG(name), SLICE_ARG(buf_slice(&quoted)));
}

static bool print_variable(const struct listing *listing, struct slice name, struct slice value,
                           struct err *err)
{
    /* A shell will evaluate this, and the broker may be another machine. */
    if (!is_variable_name(name) || !prints_unchanged(value))
        return fail(err, &ERR_INVALID, "the broker's answer has a variable that cannot be printed");
    if (listing->for_docker)
        print_line("%.*s=%.*s", SLICE_ARG(name), SLICE_ARG(value));
    else
        print_export("", name, value);
    return true;
}

static bool print_variables(const struct call *call, const struct listing *listing,
                            const json_t *token, const char *ca_file, struct err *err)
{
    OWNED(environment_free) struct environment environment = { 0 };

    if (!environment_build_outside(token, ca_file, NULL, &environment, err) ||
        !token_write_stubs(call, token, &environment, err))
        return false;
    for (size_t i = 0; i < environment.count; i++) {
        struct slice value = slice_of(environment.items[i]), name = slice_take_until(&value, '=');

        if (!print_variable(listing, name, value, err))
            return false;
    }
    return true;
}

static void warn_if_out_of_reach(const struct listing *listing)
{
    const char *host = listing->proxy.host;

    if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "[::]") == 0)
        print_warning("no other machine can dial %s. Set injector.advertise_url.", host);
    else if (listing->for_docker && environment_is_loopback(host))
        print_warning("a container reaches %s only on the host's network. See docs/outside.md for "
                      "injector.listen and injector.advertise_url.",
                      host);
}

static bool close_output(struct err *err)
{
    OWNED(fd_close) int null = open("/dev/null", O_WRONLY | O_CLOEXEC);

    return (null >= 0 && dup2(null, STDOUT_FILENO) >= 0) ||
           fail_errno(err, "cannot close standard output");
}

bool token_ca_is_readable(const struct api *api)
{
    return !api->url && !api->paths.service;
}

bool token_format_print(const struct call *call, const struct api *api, const json_t *token,
                        struct err *err)
{
    struct listing listing = { .for_docker = strcmp(call_text(call, "format"), "docker") == 0 };
    const char *ca_file = call_text(call, "ca-file");
    bool ca_is_here = !ca_file && !listing.for_docker && token_ca_is_readable(api);
    struct url proxy;

    if (!url_parse(slice_of(text_of(token, "proxy_url")), &proxy, err))
        return fail_context(err, "the broker's proxy_url");
    listing.proxy = proxy.origin;
    if (!ca_file)
        ca_file = ca_is_here ? api->paths.ca_file : DEFAULT_CA_FILE;
    if (!print_variables(call, &listing, token, ca_file, err) || !output_flush(err))
        return false;
    print_note("Issued token %s. %s", text_of(token, "id"),
               call_flag(call, "keep-alive") ? "It lasts until this command is stopped."
                                             : "Nothing renews it: see --keep-alive.");
    if (!ca_is_here)
        print_note("The sandbox needs the output of 'locum ca export' at %s.", ca_file);
    warn_if_out_of_reach(&listing);
    return close_output(err);
}
