/* locum secret login. The broker makes the exchange, so no token comes here. */
#include "clients/browser.h"
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/login/receiver.h"
#include "clients/output.h"
#include "common/clock.h"
#include "common/json_memory.h"

#define SECRETS "/v1/secrets"
#define DEFAULT_REDIRECT_URI "http://127.0.0.1/callback"
#define SLOW_DOWN_MS (5 * SECOND_MS) /* RFC 8628 3.5 */
#define CALL_TIMEOUT_MS MINUTE_MS    /* the broker may wait half of that for the issuer */

struct login {
    const struct call *call;
    struct api api;
    json_t *started, *finish, *result;
    int64_t deadline_ms;
};

static void login_free(struct login *login)
{
    api_close(&login->api);
    json_release(&login->started);
    json_release(&login->finish);
    json_release(&login->result);
}

/* At most a day. */
static int64_t duration_of(const json_t *object, const char *key)
{
    json_int_t seconds = number_of(object, key);

    return seconds > 0 && seconds < DAY_MS / SECOND_MS ? seconds * SECOND_MS : DAY_MS;
}

/* redirect_uri may be NULL. */
static bool start(struct login *login, const char *redirect_uri, struct err *err)
{
    OWNED(json_release) json_t *request = json_pack_whole("{ss*}", "redirect_uri", redirect_uri);

    if (!request)
        return fail_memory(err);
    if (!api_call_item(&login->api, "POST", SECRETS, login->call->arguments[0], "login", request,
                       &login->started, err))
        return false;
    login->deadline_ms = clock_steady_ms() + duration_of(login->started, "expires_in_seconds");
    return call_members(login->call, &login->finish, err) &&
           member_set(login->finish, "ticket", json_string(text_of(login->started, "ticket")), err);
}

static bool finish(struct login *login, struct err *err)
{
    json_release(&login->result);
    return api_call_item(&login->api, "POST", SECRETS, login->call->arguments[0], "login/finish",
                         login->finish, &login->result, err);
}

static bool invite(const struct login *login, const char *then, struct err *err)
{
    const char *url = text_of(login->started, "url");
    const char *user_code = text_of(login->started, "user_code");
    OWNED(json_release)
    json_t *line = json_pack_whole("{ss ss ss*}", "status", "pending", "url", url, "user_code",
                                   user_code[0] ? user_code : NULL);

    if (!line)
        return fail_memory(err);
    if (!printed_as_json(login->call, line)) {
        print_line("To log in, open this address in a browser:");
        print_blank_line();
        print_line("  %s", url);
        print_blank_line();
        print_line("%s%s", then, user_code);
    }
    if (!call_flag(login->call, "no-browser"))
        browser_open(url);
    return output_flush(err);
}

static bool pass_on(const struct redirect *redirect, json_t *request, struct err *err)
{
    struct slice error = buf_slice(&redirect->error), state = buf_slice(&redirect->state);

    if (error.len > 0)
        return fail(err, &ERR_INVALID, "the issuer refused the login (%.*s)",
                    SLICE_ARG(slice_head(error, 64)));
    return member_set(request, "code",
                      json_stringn((const char *)redirect->code.ptr, redirect->code.len), err) &&
           (state.len == 0 ||
            member_set(request, "state", json_stringn((const char *)state.ptr, state.len), err));
}

static bool log_in_by_code(struct login *login, const char *uri, struct err *err)
{
    OWNED(buf_free) struct buf redirect_uri = BUF(REDIRECT_MAX_LEN);
    OWNED(redirect_free) struct redirect redirect = REDIRECT_NONE;
    OWNED(fd_close) int listener = -1;

    if (!receiver_listen(uri[0] ? uri : DEFAULT_REDIRECT_URI, &listener, &redirect_uri, err) ||
        !start(login, buf_string(&redirect_uri), err) ||
        !invite(login,
                listener >= 0
                    ? "If the browser is on another machine, paste the address that it ends at."
                    : "Then paste the code that it shows, or the address that it ends at.",
                err))
        return false;
    if (!receiver_wait(listener, text_of(login->started, "state"), login->deadline_ms, &redirect,
                       err) ||
        !pass_on(&redirect, login->finish, err))
        return fail_hint(err, "Run 'locum secret login %s' again.", login->call->arguments[0]);
    return finish(login, err);
}

/* The broker ends it once the time is up. */
static bool log_in_by_device(struct login *login, struct err *err)
{
    if (!start(login, NULL, err) || !invite(login, "Enter or confirm this code there: ", err))
        return false;
    for (int64_t interval_ms = duration_of(login->started, "interval_seconds");;) {
        int64_t left_ms = login->deadline_ms - clock_steady_ms();

        clock_sleep_ms(left_ms > 0 && left_ms < interval_ms ? left_ms : interval_ms);
        if (!finish(login, err))
            return false;
        if (text_of(login->result, "warning")[0])
            print_warning("%s; trying again", text_of(login->result, "warning"));
        if (strcmp(text_of(login->result, "status"), "done") == 0)
            return true;
        if (strcmp(text_of(login->result, "status"), "slow_down") == 0)
            interval_ms += SLOW_DOWN_MS;
    }
}

static bool handle_secret_login(struct call *call, struct err *err)
{
    OWNED(login_free) struct login login = { .call = call };
    OWNED(json_release) json_t *secret = NULL;
    const char *name = call->arguments[0];

    if (!daemon_connect(&login.api, err) ||
        !api_call_item(&login.api, "GET", SECRETS, name, NULL, NULL, &secret, err))
        return false;
    login.api.timeout_ms = CALL_TIMEOUT_MS;

    /* The broker refuses a secret that has neither grant. */
    const json_t *settings = json_object_get(secret, "mint");
    if (strcmp(text_of(settings, "grant"), "authorization_code") == 0
            ? !log_in_by_code(&login, text_of(settings, "redirect_uri"), err)
            : !log_in_by_device(&login, err))
        return false;
    if (!printed_as_json(call, login.result)) {
        print_blank_line();
        print_line("Logged in. Next: locum run --scope %s -- COMMAND", name);
    }
    return true;
}

/* clang-format off */
const struct command login_commands[] = {
    {
        .name = "secret login",
        .summary = "Log in to the issuer of an OAuth secret",
        .arguments = { "NAME" },
        .flags = FLAGS(SWITCH("no-browser", "Show the address, and open nothing"), REASON),
        .details =
            "Shows an address to open in a browser, and waits. The broker gets the tokens and\n"
            "keeps them fresh. Running agents use the new login from their next request.\n",
        .example =
            "locum secret add codex\n"
            "locum secret login codex",
        .handle = handle_secret_login,
    },
    { 0 },
};
/* clang-format on */
