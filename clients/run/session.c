#include "clients/run/session.h"

#include "clients/match.h"
#include "clients/output.h"
#include "clients/run/beside.h"
#include "clients/run/summary.h"
#include "clients/text.h"
#include "common/clock.h"

#define RUNS "/v1/runs"
#define END_TIMEOUT_MS (30 * SECOND_MS) /* it may wait out an injector's lease */

/* JSON may spell a byte with six, and the broker takes a body of 1 MiB. */
#define LIST_MAX_LEN (128 * KIB)
#define COMMAND_MAX_WORDS 1000

static bool make_bundle(const struct api *api, struct bundle *out, struct err *err)
{
    OWNED(json_release) json_t *ca = NULL;
    const char *certificate;

    return api_call(api, "GET", "/v1/ca", NULL, &ca, err) &&
           json_need_string(ca, "certificate", &certificate, err) &&
           bundle_create(slice_of(certificate), out, err);
}

/* As many as fit. A text is never cut, since the broker could not mask half a secret.
 * Caller owns the array; NULL without memory. */
static json_t *fitting_texts(const char *const *texts, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0, len = 0; i < count && (len += strlen(texts[i])) <= LIST_MAX_LEN; i++)
        json_append(&array, text_to_json(slice_of(texts[i])));
    return array;
}

static json_t *command_json(char *const *words)
{
    size_t count = 0;

    while (words[count])
        count++;

    json_t *array =
        fitting_texts((const char *const *)words, size_min(count, COMMAND_MAX_WORDS - 1));
    if (json_array_size(array) < count)
        json_append(&array, json_sprintf("[%zu more words]", count - json_array_size(array)));
    return array;
}

static void take_lock(struct session *session)
{
    const char *id;
    struct err err;

    if (!session->api->url && !(json_need_string(session->token, "id", &id, &err) &&
                                run_lock_take(&session->api->paths, id, &session->lock, &err)))
        print_warning("if this process is killed, the run's end may go unrecorded: %s",
                      err.message);
}

/* What a daemon would have done: a sandbox needs Locum's folders. */
static bool prepare_remote(struct session *session, struct err *err)
{
    const struct api *api = session->api;

    return !api->url || !session->options->sandboxed ||
           (beside_find(&api->paths, &session->run_socket, err) && paths_create(&api->paths, err));
}

bool session_start(struct session *session, const char *folder, const char *revision,
                   struct err *err)
{
    const struct run_options *options = session->options;
    OWNED(json_release) json_t *request = json_deep_copy(options->token_request);
    OWNED(json_release)
    json_t *run = json_pack("{so sb so ss?}", "command", command_json(options->words), "sandboxed",
                            options->sandboxed, "folder", text_to_json(slice_of(folder)),
                            "git_revision", revision);

    if (json_object_update(request, run) != 0)
        return fail_memory(err);
    if (!prepare_remote(session, err) || !signals_hold(&session->signals, err) ||
        !make_bundle(session->api, &session->bundle, err) ||
        !api_call(session->api, "POST", RUNS, request, &session->token, err))
        return false;
    take_lock(session);
    /* Not the answer's run_socket itself: JSON cannot spell every path. */
    if (!session->api->url && !json_is_null(json_object_get(session->token, "run_socket")))
        session->run_socket = session->api->paths.run_socket;
    return true;
}

bool session_tether(struct session *session, const struct handover_sockets *sockets,
                    struct err *err)
{
    const char *token;

    if (!session->run_socket)
        return true;
    if (!json_need_string(session->token, "token", &token, err))
        return fail_context(err, "the broker's answer");
    if (tether_open(session->run_socket, token, sockets, &session->tether, err))
        return true;
    if (!session->api->url)
        return fail_hint(err, "Check 'locum status'. After an upgrade, run 'locum stop' first.");
    return fail_hint(err,
                     "The one at %s must have joined the broker at LOCUM_URL, and be enrolled "
                     "for the run's scopes.",
                     session->run_socket);
}

bool session_interrupted(const struct session *session, int *exit_status)
{
    int signal = signals_take(&session->signals, 0);

    if (signal)
        *exit_status = EXIT_SIGNAL_BASE + signal;
    return signal != 0;
}

void session_keep_alive(struct session *session)
{
    struct err err;

    if (!renewal_start(session->api, session->token, &session->renewal, &err))
        print_warning("the token will not be renewed: %s", err.message);
    if (session->tether.open && !tether_keep(&session->tether, &err))
        print_warning("the run will not survive a restart of the injector: %s", err.message);
}

static json_t *outcome_json(const struct sandbox_outcome *outcome)
{
    if (!outcome)
        return json_pack("{ss}", "outcome", "failed");

    const char *name = outcome->timed_out       ? "timed_out"
                       : outcome->out_of_memory ? "out_of_memory"
                                                : "exited";
    return json_pack("{ss si s{sI sI}}", "outcome", name, "exit_status", outcome->exit_status,
                     "usage", "cpu_ms", (json_int_t)outcome->cpu_ms, "peak_memory_bytes",
                     (json_int_t)outcome->peak_memory_bytes);
}

static json_t *changes_json(const struct view_changes *changes)
{
    if (!changes)
        return json_object();

    json_t *paths = fitting_texts(changes->paths, changes->count);
    bool complete = !changes->truncated && json_array_size(paths) == changes->count;
    return json_pack("{ss? so sb}", "git_revision", changes->revision, "changed_paths", paths,
                     "changed_paths_complete", complete);
}

/* The broker masks stored values in the paths that it records; a summary must not show them. */
static bool mask_changed_paths(const struct api *api, json_t *paths, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    OWNED(matches_free) struct matches matches = { 0 };
    size_t count = json_array_size(paths);
    struct slice *texts = arena_alloc(&arena, count + 1, sizeof *texts);

    if (!texts)
        return fail_memory(err);
    for (size_t i = 0; i < count; i++)
        texts[i] = json_slice(json_array_get(paths, i));
    if (!matches_find(api, texts, count, &matches, err))
        return false;
    for (size_t i = 0; i < matches.count; i++) {
        const struct match *match = &matches.items[i];
        struct slice path = json_slice(json_array_get(paths, match->text));
        OWNED(buf_free) struct buf copy = BUF(path.len + 1);

        buf_add(&copy, path);
        if (!buf_ok(&copy))
            return fail_memory(err);
        memset(copy.ptr + match->offset, '*', match->len);
        if (json_array_set_new(paths, match->text, text_to_json(buf_slice(&copy))) != 0)
            return fail_memory(err);
    }
    return true;
}

static void summarise(const struct session *session, json_t *ending, const json_t *summary)
{
    struct err err;

    if (session->options->summary == SUMMARY_JSON && api_may_match(session->api) &&
        !mask_changed_paths(session->api, json_object_get(ending, "changed_paths"), &err)) {
        print_warning("the changed paths are left out: %s", err.message);
        json_object_del(ending, "changed_paths");
        json_object_del(ending, "changed_paths_complete");
    }
    summary_print(session->options, ending, summary);
}

void session_end(struct session *session, const struct sandbox_outcome *outcome,
                 const struct view_changes *changes)
{
    OWNED(json_release) json_t *ending = outcome_json(outcome);
    OWNED(json_release) json_t *files = changes_json(changes);
    OWNED(json_release) json_t *summary = NULL;
    const char *id = json_string_value(json_object_get(session->token, "id"));
    struct api brief = *session->api;
    struct err err;

    renewal_stop(&session->renewal);
    brief.timeout_ms = END_TIMEOUT_MS;
    if (!id)
        return;
    if ((json_object_update(ending, files) == 0 || fail_memory(&err)) &&
        api_call_item(&brief, "POST", RUNS, id, "end", ending, &summary, &err)) {
        run_lock_remove(&session->lock);
        if (outcome)
            summarise(session, ending, summary);
    } else {
        err_add_context(&err, "cannot end run %s", id);
        err_set_hint(&err, "%s, or end it now with 'locum token revoke %s'.",
                     session->lock.held ? "The daemon will record it as abandoned"
                                        : "Its token will expire",
                     id);
        print_failure(&err);
    }
    tether_close(&session->tether);
}

void session_free(struct session *session)
{
    renewal_stop(&session->renewal);
    tether_close(&session->tether);
    run_lock_release(&session->lock);
    json_release(&session->token);
    bundle_remove(&session->bundle);
}
