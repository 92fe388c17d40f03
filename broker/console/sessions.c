/* A link is a session that has not started: following it swaps its code for a key. */
#include "broker/console/sessions.h"

#include <inttypes.h>
#include <stdio.h>

#include "broker/console/site.h"
#include "common/json_memory.h"
#include "common/policy/shape.h"

#define LINK_LIFE_MS (5 * MINUTE_MS)
#define SESSION_LIFE_MS (12 * HOUR_MS)
/* A closed tab does not sign out, so a new session ends the oldest rather than being refused. */
#define SESSIONS_PER_HOLDER 32

static json_t *session_view(const struct session *session)
{
    return json_pack("{ss ss ss ss so so}", "id", session->id, "name", session->name, "role",
                     session->role, "state", session->is_link ? "link" : "active", "created_at",
                     time_to_json(session->created_at_ms), "expires_at",
                     time_to_json(session->expires_at_ms));
}

/* key and how are the member that this type of event adds, unless how is NULL. */
static bool audit_session(struct call *call, struct store_txn *txn, const char *type,
                          const struct session *session, const char *key, const char *how,
                          struct err *err)
{
    return call_audit(call, txn, type,
                      json_pack_whole("{ss ss ss so ss*}", "session_id", session->id, "holder",
                                      session->name, "role", session->role, "expires_at",
                                      time_to_json(session->expires_at_ms), key, how),
                      err);
}

static bool end(struct call *call, struct store_txn *txn, const struct session *session,
                const char *cause, struct err *err)
{
    return store_session_remove(txn, session->id, err) &&
           audit_session(call, txn, "session.ended", session, "cause", cause, err);
}

/* Ends a holder's oldest sessions until `kept` are left. */
static bool end_oldest(struct call *call, struct store_txn *txn, const char *identity_id,
                       size_t kept, const char *cause, struct err *err)
{
    const struct session_filter filter = { .now_ms = clock_wall_ms(), .identity_id = identity_id };
    struct session held[SESSIONS_PER_HOLDER];
    size_t count = 0;

    do {
        if (!store_sessions_list(txn, &filter, held, COUNT(held), &count, err))
            return false;
        for (size_t i = 0; i + kept < count; i++) {
            if (!end(call, txn, &held[i], cause, err))
                return false;
        }
    } while (count == COUNT(held));
    return true;
}

bool sessions_end_of(struct call *call, struct store_txn *txn, const char *identity_id,
                     struct err *err)
{
    return end_oldest(call, txn, identity_id, 0, "identity", err);
}

static const char *holder_id(const struct call *call)
{
    return call->identity ? document_string(call->identity, "id") : "";
}

/* Or a stolen session could be kept alive for ever. */
static bool refuse_session(const struct call *call, struct err *err)
{
    if (!call->session.id[0] || call->session.is_link)
        return true;
    err_set(err, &ERR_FORBIDDEN, "a session cannot start another");
    return fail_hint(err, "Run 'locum console', or sign in with an identity's key.");
}

/* Saves the caller's session with a new key, under the id of the link that it came by, if any. */
static bool save_new(struct call *call, struct store_txn *txn, struct session *session,
                     struct buf *key, struct err *err)
{
    session->created_at_ms = clock_wall_ms();
    session->expires_at_ms =
        session->created_at_ms + (session->is_link ? LINK_LIFE_MS : SESSION_LIFE_MS);
    if (document_has(call->identity, "expires_at_ms") &&
        document_int(call->identity, "expires_at_ms") < session->expires_at_ms)
        session->expires_at_ms = document_int(call->identity, "expires_at_ms");
    snprintf(session->identity_id, sizeof(session->identity_id), "%s", holder_id(call));
    snprintf(session->name, sizeof(session->name), "%s", call->actor.name);
    snprintf(session->role, sizeof(session->role), "%s", ROLE_NAMES[call->role]);

    if (call->session.is_link) {
        memcpy(session->id, call->session.id, sizeof(session->id));
    } else {
        id_generate("ses", session->id);
        if (!end_oldest(call, txn, session->identity_id, SESSIONS_PER_HOLDER - 1, "displaced", err))
            return false;
    }
    shape_generate(SESSION_KEY_SHAPE, key);
    return (buf_string(key) || fail_memory(err)) &&
           store_session_put(txn, session, buf_slice(key), err);
}

static bool check_port(const struct broker *broker, struct err *err)
{
    if (broker->api_url[0])
        return true;
    err_set(err, &ERR_CONFLICT, "the console needs the broker's TCP port, which is turned off");
    return fail_hint(err, "Give broker.listen an address in config.json, and restart Locum.");
}

/* The code is in the fragment, which is sent to no server and so reaches no proxy's log. */
static json_t *link_url(const struct call *call, const char *code)
{
    const struct broker *broker = call->broker;
    const char *advertised = broker->config.broker.advertise_url;

    /* On a remote caller's machine, api_url may be someone else's port, whose page could read the
     * code. The Host has passed site_check_host. */
    if (!advertised && call->request->over_tcp && call->request->host)
        return json_sprintf("%s://%s" CONSOLE_PATH "#code=%s",
                            broker->config.broker.cert_file ? "https" : "http", call->request->host,
                            code);
    return json_sprintf("%s" CONSOLE_PATH "#code=%s", advertised ? advertised : broker->api_url,
                        code);
}

bool console_link(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(buf_free) struct buf code = BUF(PLACEHOLDER_MAX_LEN);
    struct session link = { .is_link = true };

    if (!refuse_session(call, err) || !check_port(call->broker, err) ||
        !call_write(call, &txn, err) || !save_new(call, txn, &link, &code, err) ||
        !audit_session(call, txn, "session.link_created", &link, "via", NULL, err))
        return false;
    json_t *url = link_url(call, buf_string(&code));
    return call_reply(call, 201,
                      json_pack("{ss so ss so}", "id", link.id, "url", url, "code",
                                buf_string(&code), "expires_at", time_to_json(link.expires_at_ms)),
                      err) &&
           call_commit(call, &txn, err);
}

bool session_open(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(buf_free) struct buf key = BUF(PLACEHOLDER_MAX_LEN);
    struct session session = { 0 };
    const char *via = call->session.is_link ? "link" : call->identity ? "key" : "socket";

    /* call_write looks the code up again, so of two who race to use it, one is refused. */
    if (!refuse_session(call, err) || !call_write(call, &txn, err) ||
        !save_new(call, txn, &session, &key, err) ||
        !audit_session(call, txn, "session.started", &session, "via", via, err))
        return false;

    OWNED(json_release) json_t *view = session_view(&session);
    return document_set(view, "key", json_string(buf_string(&key)), err) &&
           call_reply(call, 201, json_incref(view), err) && call_commit(call, &txn, err);
}

/* "MILLISECONDS.ID" */
static bool read_cursor(const char *cursor, struct session_filter *filter, struct err *err)
{
    struct slice rest = slice_of(cursor);
    uint64_t after_ms = 0;

    if (!cursor)
        return true;
    if (!slice_take_u64(&rest, INT64_MAX, &after_ms) || !slice_take_prefix(&rest, S(".")))
        return fail(err, &ERR_INVALID, "'cursor' must be the 'next' of an earlier page");
    filter->after_ms = (int64_t)after_ms;
    filter->after_id = (const char *)rest.ptr;
    return true;
}

bool sessions_list(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    struct session_filter filter = { .now_ms = clock_wall_ms() };
    size_t limit = 0, count = 0;

    if (!call_limit(call, &limit, err) ||
        !read_cursor(document_string(call->query, "cursor"), &filter, err))
        return false;
    struct session *found = arena_alloc(&call->arena, limit + 1, sizeof(*found));
    if (!found)
        return fail_memory(err);
    if (!call_read(call, &txn, err) ||
        !store_sessions_list(txn, &filter, found, limit + 1, &count, err))
        return false;

    json_t *items = json_array();
    for (size_t i = 0; i < size_min(count, limit); i++)
        json_append(&items, session_view(&found[i]));
    const struct session *last = &found[limit - 1];
    json_t *next =
        count > limit ? json_sprintf("%" PRId64 ".%s", last->created_at_ms, last->id) : json_null();
    return call_reply(call, 200, json_pack("{so so}", "items", items, "next", next), err);
}

bool session_close(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    const char *id = strcmp(call->name, "current") == 0 ? call->session.id : call->name;
    struct session session;

    if (!call_write(call, &txn, err) || !store_session_get(txn, id, clock_wall_ms(), &session, err))
        return err->kind == &ERR_NOT_FOUND &&
               fail_hint(err, "It may have ended already; 'locum session list' shows the rest.");

    bool is_own = strcmp(session.identity_id, holder_id(call)) == 0;
    if (!is_own && call->role != ROLE_ADMIN) {
        err_set(err, &ERR_FORBIDDEN, "that session is someone else's");
        return fail_hint(err, "Ask an admin to end it.");
    }
    call_use_reserve(call, txn);
    return end(call, txn, &session, is_own ? "signed_out" : "revoked", err) &&
           call_reply(call, 200, json_pack("{ss ss}", "id", session.id, "name", session.name),
                      err) &&
           call_commit(call, &txn, err);
}
