#include "broker/api/audit_filter.h"

#include "common/policy/host.h"

#define PAGE_FULL_SIZE (4 * MIB)

static const char *const FILTERS[AUDIT_FIELD_COUNT] = {
    [AUDIT_TOKEN_ID] = "token_id", [AUDIT_SUBJECT] = "subject", [AUDIT_SCOPE] = "scope",
    [AUDIT_SECRET] = "secret",     [AUDIT_HOST] = "host",       [AUDIT_DECISION] = "decision",
    [AUDIT_ACTOR] = "actor",
};

/* A misspelt type is refused: an empty list would read as "nothing happened".
 * Those of a group stand together. */
static const char *const TYPES[] = {
    "request",
    "response.masked",
    "token.issued",
    "token.denied",
    "token.renewed",
    "token.granted",
    "token.revoked",
    "token.pruned",
    "approval.requested",
    "approval.approved",
    "approval.denied",
    "approval.used",
    "approval.returned",
    "run.started",
    "run.ended",
    "canary.added",
    "canary.removed",
    "canary.tripped",
    "webhook.failed",
    "injector.joined",
    "injector.left",
    "injector.refused",
    "secret.added",
    "secret.rotated",
    "secret.removed",
    "secret.matched",
    "secret.logged_in",
    "secret.login_failed",
    "secret.minted",
    "secret.mint_failed",
    "scope.added",
    "scope.edited",
    "scope.removed",
    "identity.added",
    "identity.edited",
    "identity.rotated",
    "identity.removed",
    "oidc.denied",
    "session.link_created",
    "session.started",
    "session.ended",
    "store.created",
    "store.backed_up",
    "store.migrated",
    "store.restored",
    "key.rotated",
    "key.rotation_started",
    "key.rotation_abandoned",
    "ca.rotation_started",
    "ca.rotated",
    "audit.pruned",
    "audit.broken",
    NULL,
};

static bool read_time(const json_t *query, const char *key, int64_t *out, struct err *err)
{
    const char *text = document_string(query, key);

    if (!text)
        return true;
    if (!time_parse(slice_of(text), out, err))
        return fail_context(err, "%s", key);
    if (*out <= 0)
        *out = 1; /* 0 would mean no bound */
    return true;
}

/* Records have one spelling of a host, and any other would find nothing. */
static bool read_host(struct call *call, const char **host, struct err *err)
{
    struct origin origin;
    size_t len = strlen(*host);
    bool has_port = (*host)[0] == '[' ? (*host)[len - 1] != ']' : strchr(*host, ':') != NULL;

    if (has_port || !origin_parse(slice_of(*host), true, &origin, err))
        return fail(err, &ERR_INVALID, "'host' must be a host alone, such as api.example.com");
    *host = arena_string(&call->arena, slice_of(origin.host));
    return *host || fail_memory(err);
}

static bool type_matches(struct slice pattern, const char *type)
{
    if (slice_ends(pattern, S(".*")))
        return slice_starts(slice_of(type), slice_head(pattern, pattern.len - 1));
    return slice_is(pattern, type);
}

/* Names the types of the group that was meant, or else the groups. */
static bool fail_type(struct slice pattern, struct err *err)
{
    OWNED(buf_free) struct buf groups = BUF(4 * KIB);
    OWNED(buf_free) struct buf members = BUF(4 * KIB);
    struct slice meant = slice_take_until(&pattern, '.'), previous = S("");

    for (size_t i = 0; TYPES[i]; i++) {
        struct slice rest = slice_of(TYPES[i]), group = slice_take_until(&rest, '.');

        if (slice_equal(group, meant))
            buf_printf(&members, "%s, ", TYPES[i]);
        if (!slice_equal(group, previous))
            buf_printf(&groups, "%s%.*s%s", i ? ", " : "", SLICE_ARG(group), rest.len ? ".*" : "");
        previous = group;
    }
    err_set(err, &ERR_INVALID, "'type' names no type of event");
    if (members.len > 0 && !slice_is(meant, "request"))
        return fail_hint(err, "Use %.*sor %.*s.* for all of those.", SLICE_ARG(buf_slice(&members)),
                         SLICE_ARG(meant));
    return fail_hint(err,
                     "Use a type such as token.issued, or any of these with commas between: %.*s.",
                     SLICE_ARG(buf_slice(&groups)));
}

static bool read_types(struct call *call, struct audit_query *out, struct err *err)
{
    const char *text = document_string(call->query, "type");
    bool wanted[COUNT(TYPES)] = { false };
    size_t count = 0;

    if (!text)
        return true;
    struct slice rest = slice_of(text);
    do {
        struct slice pattern = slice_take_until(&rest, ',');
        bool is_known = false;

        for (size_t i = 0; TYPES[i]; i++) {
            if (type_matches(pattern, TYPES[i]))
                is_known = wanted[i] = true;
        }
        if (!is_known)
            return fail_type(pattern, err);
    } while (rest.len > 0);

    const char **types = arena_alloc(&call->arena, COUNT(TYPES), sizeof(*types));
    if (!types)
        return fail_memory(err);
    for (size_t i = 0; TYPES[i]; i++) {
        if (wanted[i])
            types[count++] = TYPES[i];
    }
    types[count] = NULL;
    out->types = types;
    return true;
}

bool audit_filter_read(struct call *call, struct audit_query *out, struct err *err)
{
    size_t choice = 0;

    *out = (struct audit_query){ .family = document_string(call->query, "family") };
    for (size_t i = 0; i < AUDIT_FIELD_COUNT; i++)
        out->equals[i] = FILTERS[i] ? document_string(call->query, FILTERS[i]) : NULL;
    if (!read_types(call, out, err) ||
        !json_get_choice(call->query, "decision", KEYS("allow", "deny"), &choice, err) ||
        (out->equals[AUDIT_HOST] && !read_host(call, &out->equals[AUDIT_HOST], err)) ||
        !read_time(call->query, "since", &out->since_ms, err) ||
        !read_time(call->query, "until", &out->until_ms, err))
        return false;
    if (out->until_ms && out->since_ms > out->until_ms) {
        err_set(err, &ERR_INVALID, "'since' is later than 'until'");
        return fail_hint(err, "Swap them: 'since' is the start of the period.");
    }
    return true;
}

bool audit_filter_selects(const struct audit_query *query)
{
    for (size_t i = 0; i < AUDIT_FIELD_COUNT; i++) {
        if (query->equals[i])
            return true;
    }
    return query->types || query->family;
}

bool audit_page_read(struct call *call, struct audit_query *out, struct err *err)
{
    if (!audit_filter_read(call, out, err))
        return false;
    out->size = PAGE_FULL_SIZE;
    return call_cursor(call, &out->cursor, err) && call_limit(call, &out->limit, err);
}

void audit_collect_records(const struct call *call)
{
    if (!lease_flush(call->broker->lease))
        log_line(LOG_WARNING, "the injector did not deliver its spool: the audit may lag");
}
