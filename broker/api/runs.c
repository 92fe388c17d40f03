/* The start and end of a `locum run`. What its caller says of the command is a claim. */
#include "broker/api/runs.h"

#include "broker/api/handlers.h"
#include "broker/api/holdings.h"
#include "broker/api/masking.h"
#include "broker/api/run_summary.h"
#include "broker/api/tokens.h"
#include "broker/redact.h"
#include "common/run_lock.h"
#include "store/audit.h"
#include "store/grant.h"

#define COMMAND_MAX_WORDS 1000
#define CHANGED_PATHS_MAX 1000
#define FOLDER_MAX_LEN 4096
#define REVISION_MAX_LEN 64

static const char *const OUTCOMES[] = { "exited", "timed_out", "out_of_memory", "failed", NULL };
static const char *const USAGE_KEYS[] = { "cpu_ms", "peak_memory_bytes", NULL };

/* *out is NULL or lives as long as the call. */
static bool read_folder(struct call *call, const char **out, struct err *err)
{
    OWNED(json_release) json_t *given = NULL;
    OWNED(json_release) json_t *masked = NULL;

    if (!call_text(call, call->body, "folder", FOLDER_MAX_LEN, out, err))
        return false;
    if (!*out)
        return true;
    given = json_pack("[O]", json_object_get(call->body, "folder"));
    if (!given)
        return fail_memory(err);
    if (!mask_strings(call, given, 1, &masked, err))
        return false;
    *out = arena_string(&call->arena, json_slice(json_array_get(masked, 0)));
    return *out || fail_memory(err);
}

/* `locum run` takes its subject from the program's name, so what is masked there is masked here. */
static bool mask_subject(json_t *body, struct slice program, struct slice masked, struct err *err)
{
    struct slice subject = json_slice(json_object_get(body, "subject"));

    if (subject.len == 0 || !slice_ends(program, subject) || masked.len != program.len)
        return true;
    return document_set(body, "subject",
                        redact_to_json(slice_skip(masked, masked.len - subject.len)), err);
}

static bool read_revision(const json_t *body, const char **out, struct err *err)
{
    if (!json_get_string(body, "git_revision", out, err))
        return false;
    if (*out && (strlen(*out) > REVISION_MAX_LEN || (*out)[strspn(*out, "0123456789abcdef")]))
        return fail(err, &ERR_INVALID, "'git_revision' must be a commit's id in lower-case hex");
    return true;
}

/* The members of `run.started` that the body gives. Caller owns *out. */
static bool read_start(struct call *call, json_t **out, struct err *err)
{
    OWNED(json_release) json_t *command = NULL;
    const char *folder = NULL, *revision = NULL;
    json_t *words = NULL;
    bool sandboxed = false;

    if (!json_get_strings(call->body, "command", COMMAND_MAX_WORDS, &words, err) ||
        !json_get_bool(call->body, "sandboxed", &sandboxed, err) ||
        !read_folder(call, &folder, err) || !read_revision(call->body, &revision, err))
        return false;
    if (json_array_size(words) == 0)
        return fail(err, &ERR_INVALID, "'command' is required, as a list of strings");
    if (!mask_strings(call, words, 1, &command, err) ||
        !mask_subject(call->body, json_slice(json_array_get(words, 0)),
                      json_slice(json_array_get(command, 0)), err))
        return false;
    *out = json_pack("{sO sb ss? ss?}", "command", command, "sandboxed", sandboxed, "folder",
                     folder, "git_revision", revision);
    return *out || fail_memory(err);
}

/* token is a view or a row. */
static bool audit_run(struct call *call, struct store_txn *txn, const char *type,
                      const json_t *token, json_t *members, struct err *err)
{
    json_t *fields =
        json_pack("{ss ss? sO?}", "token_id", document_string(token, "id"), "subject",
                  document_string(token, "subject"), "scopes", json_object_get(token, "scopes"));

    if (json_object_update(fields, members) != 0)
        json_release(&fields);
    return call_audit(call, txn, type, fields, err);
}

static bool add_destination(json_t *destinations, const struct host_pattern *host, struct err *err)
{
    char text[ORIGIN_TEXT_SIZE];

    host_pattern_format(host, text);
    return strings_add(destinations, text, err);
}

/* The hosts and ports that the scopes name, for a sandbox to listen on. */
static bool add_destinations(struct store_txn *txn, json_t *reply, struct err *err)
{
    OWNED(holdings_free) struct holdings holdings = { 0 };
    OWNED(owned_policy_free) struct owned_policy owned = { 0 };
    OWNED(json_release) json_t *token = NULL;
    json_t *destinations = json_array();

    if (!document_set(reply, "destinations", destinations, err) ||
        !store_get(txn, STORE_TOKEN, document_string(reply, "id"), &token, err) ||
        !holdings_of_token(txn, token, &holdings, err) || !holdings_policy(&holdings, &owned, err))
        return false;
    for (size_t i = 0; i < owned.policy.scope_count; i++) {
        const struct scope *scope = owned.policy.scopes[i];

        for (size_t k = 0; k < scope->allow.count; k++) {
            if (!add_destination(destinations, &scope->allow.items[k].host, err))
                return false;
        }
        for (size_t k = 0; k < scope->approve.count; k++) {
            if (!add_destination(destinations, &scope->approve.items[k].host, err))
                return false;
        }
        for (size_t k = 0; k < scope->tunnel_count; k++) {
            if (!add_destination(destinations, &scope->tunnels[k], err))
                return false;
        }
    }
    return true;
}

bool run_start(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *start = NULL;
    OWNED(json_release) json_t *reply = NULL;

    if (!read_start(call, &start, err))
        return false;

    bool sandboxed = json_is_true(json_object_get(start, "sandboxed"));
    bool has_injector = call->broker->config.injector.serves;
    const char *socket =
        call->request->from_own_user && has_injector ? call->broker->paths.run_socket : NULL;

    if (sandboxed && call->request->from_own_user && !has_injector) {
        err_set(err, &ERR_CONFLICT,
                "a sandbox needs the broker's own injector, and injector.listen is null");
        return fail_hint(err, "Set LOCUM_URL, to use a remote injector on this machine. Or use "
                              "--no-sandbox, which goes through injector.advertise_url.");
    }
    return call_write(call, &txn, err) &&
           token_create(call, txn, sandboxed ? USE_SANDBOX : USE_RUN, &reply, err) &&
           audit_run(call, txn, "run.started", reply, start, err) &&
           add_destinations(txn, reply, err) &&
           document_set(reply, "run_socket",
                        socket ? redact_to_json(slice_of(socket)) : json_null(), err) &&
           call_reply(call, 201, json_incref(reply), err) && store_commit(&txn, err);
}

static bool keep_event(void *context, struct slice line, struct err *err)
{
    return json_parse(line, context, err);
}

/* The log is the record of a run's state, since a revoked token's row never changes.
 * Caller owns *out, which stays NULL if there is no such event. */
static bool find_event(struct store_txn *txn, const char *type, const char *id, json_t **out,
                       struct err *err)
{
    const struct audit_query query = { .equals = { [AUDIT_TYPE] = type, [AUDIT_TOKEN_ID] = id },
                                       .limit = 1 };
    int64_t next;

    return store_audit_search(txn, &query, keep_event, out, &next, err);
}

static bool record_end(struct call *call, struct store_txn *txn, const json_t *token, json_t *end,
                       struct err *err)
{
    OWNED(json_release) json_t *started = NULL;
    OWNED(json_release) json_t *ended = NULL;
    const char *id = document_string(token, "id");
    int64_t duration_ms = clock_wall_ms() - document_int(token, "issued_at_ms");

    if (!find_event(txn, "run.ended", id, &ended, err))
        return false;
    if (ended)
        return true;
    if (!find_event(txn, "run.started", id, &started, err))
        return false;

    json_t *before = json_object_get(started, "git_revision");
    return document_copy(end, started, KEYS("command", "sandboxed", "folder"), err) &&
           document_set(end, "git_revision_before", before ? json_incref(before) : json_null(),
                        err) &&
           document_set(end, "duration_ms", json_integer(duration_ms > 0 ? duration_ms : 0), err) &&
           audit_run(call, txn, "run.ended", token, end, err);
}

/* Caller owns *token, the run's row, whatever the result. */
static bool end_run(struct call *call, struct store_txn *txn, const char *id, json_t *end,
                    json_t **token, struct err *err)
{
    OWNED(json_release) json_t *revoked = NULL;

    if (!token_find(call, txn, id, token, err))
        return false;
    if (!document_has(*token, "run")) {
        err_set(err, &ERR_NOT_FOUND, "that token is not a run's");
        return fail_hint(err, "End it with 'locum token revoke'.");
    }
    /* Runs end all the time, and as the admin. */
    store_use_reserve(txn, STORE_RESERVE_HALF);
    return token_end(call, txn, id, *token, &revoked, err) &&
           record_end(call, txn, *token, end, err);
}

/* The members of `run.ended`, with nothing known. Caller owns it; NULL without memory. */
static json_t *blank_end(const char *outcome)
{
    return json_pack("{ss sn sn sn sn sn}", "outcome", outcome, "exit_status", "usage",
                     "git_revision_after", "changed_paths", "changed_paths_complete");
}

static bool check_usage(const json_t *body, struct err *err)
{
    json_t *usage = NULL;
    int64_t amount;

    if (!json_get_object(body, "usage", &usage, err))
        return false;
    if (usage && !json_check_keys(usage, USAGE_KEYS, err))
        return fail_context(err, "usage");
    for (const char *const *key = USAGE_KEYS; usage && *key; key++) {
        if (!json_get_int(usage, *key, 0, INT64_MAX, &amount, err))
            return fail_context(err, "usage");
    }
    return true;
}

static bool read_end(struct call *call, json_t **out, struct err *err)
{
    OWNED(json_release) json_t *masked = NULL;
    const char *revision = NULL;
    json_t *paths = NULL;
    size_t outcome = 0;
    int64_t exit_status;
    bool complete = true;

    if (!json_get_choice(call->body, "outcome", OUTCOMES, &outcome, err) ||
        !json_get_int(call->body, "exit_status", 0, UINT8_MAX, &exit_status, err) ||
        !check_usage(call->body, err) || !read_revision(call->body, &revision, err) ||
        !json_get_strings(call->body, "changed_paths", CHANGED_PATHS_MAX, &paths, err) ||
        !json_get_bool(call->body, "changed_paths_complete", &complete, err))
        return false;
    *out = blank_end(OUTCOMES[outcome]);
    if (!*out)
        return fail_memory(err);
    return document_copy(*out, call->body, KEYS("exit_status", "usage"), err) &&
           (!revision || document_set(*out, "git_revision_after", json_string(revision), err)) &&
           (!paths || (mask_strings(call, paths, 0, &masked, err) &&
                       document_set(*out, "changed_paths", json_incref(masked), err) &&
                       document_set(*out, "changed_paths_complete", json_boolean(complete), err)));
}

/* The reply comes after the commit, for once: only then can no request be added to the summary.
 * A caller that misses it can ask again. */
bool run_end(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *end = NULL;
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *summary = NULL;

    return read_end(call, &end, err) && call_write(call, &txn, err) &&
           end_run(call, txn, call->name, end, &token, err) && call_commit(call, &txn, err) &&
           run_summarise(call, token, &summary, err) &&
           call_reply(call, 200, json_incref(summary), err);
}

bool run_abandon(struct broker *broker, const char *id, struct err *err)
{
    struct call call = { .broker = broker,
                         .role = ROLE_ADMIN,
                         .actor = { "locum", "its 'locum run' went away" } };
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *end = blank_end("abandoned");
    OWNED(json_release) json_t *token = NULL;

    if (!end)
        return fail_memory(err);
    if (!call_write(&call, &txn, err))
        return false;
    if (!end_run(&call, txn, id, end, &token, err))
        return err->kind == &ERR_NOT_FOUND;

    int64_t counter = store_counter(txn);
    if (!store_commit(&txn, err))
        return false;
    lease_announce(broker->lease, counter);
    return true;
}

/* A damaged token works nowhere, and must not hold up the runs after it. */
static bool abandon_lost(void *broker, const char *id, struct err *err)
{
    return run_abandon(broker, id, err) || err->kind == &ERR_STORE_DAMAGED;
}

bool runs_abandon_lost(struct broker *broker, struct err *err)
{
    return run_locks_sweep(&broker->paths, abandon_lost, broker, err);
}
