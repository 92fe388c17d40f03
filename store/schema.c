#include "store/schema.h"

#include <inttypes.h>

#include "store/store.h"

static const char *const format_1[] = {
    "CREATE TABLE meta (name TEXT PRIMARY KEY, value BIGINT NOT NULL)" DB_CLUSTERED,
    "INSERT INTO meta VALUES ('format', 0), ('counter', 0), ('flush', 0)",
    "CREATE TABLE keyring (id BIGINT PRIMARY KEY, method TEXT NOT NULL, salt BYTEA NOT NULL,"
    " passes BIGINT NOT NULL, memory BIGINT NOT NULL, wrapped BYTEA NOT NULL)" DB_CLUSTERED,
    "CREATE TABLE sealed (name TEXT PRIMARY KEY, value BYTEA NOT NULL)",

    "CREATE TABLE secrets (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " document TEXT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE TABLE minted (secret_id TEXT NOT NULL, narrowing TEXT NOT NULL,"
    " record BYTEA NOT NULL, PRIMARY KEY (secret_id, narrowing))",
    "CREATE TABLE mint_claims (secret_id TEXT PRIMARY KEY, holder TEXT NOT NULL,"
    " until_ms BIGINT NOT NULL)" DB_CLUSTERED,
    "CREATE TABLE scopes (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " secret_id TEXT NOT NULL, document TEXT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE TABLE removed (id TEXT PRIMARY KEY, mac BYTEA NOT NULL)" DB_CLUSTERED,
    "CREATE TABLE identities (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " document TEXT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE TABLE tokens (id TEXT PRIMARY KEY, identity_id TEXT NOT NULL, subject TEXT NOT NULL,"
    " created_at_ms BIGINT NOT NULL, expires_at_ms BIGINT NOT NULL,"
    " revoked_at_ms BIGINT NOT NULL, root_id TEXT NOT NULL, document TEXT NOT NULL,"
    " mac BYTEA NOT NULL)",
    "CREATE INDEX tokens_by_root ON tokens (root_id) WHERE root_id <> ''",
    "CREATE INDEX tokens_by_age ON tokens (created_at_ms, id)",
    "CREATE INDEX tokens_unrevoked ON tokens (expires_at_ms) WHERE revoked_at_ms = 0",
    "CREATE TABLE credentials (hash BYTEA PRIMARY KEY, owner_id TEXT NOT NULL,"
    " secret_id TEXT NOT NULL, part TEXT NOT NULL, mac BYTEA NOT NULL)" DB_CLUSTERED,
    "CREATE INDEX credentials_by_owner ON credentials (owner_id)",
    "CREATE TABLE sessions (id TEXT PRIMARY KEY, hash BYTEA NOT NULL UNIQUE,"
    " identity_id TEXT NOT NULL, name TEXT NOT NULL, role TEXT NOT NULL, is_link BIGINT NOT NULL,"
    " created_at_ms BIGINT NOT NULL, expires_at_ms BIGINT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE TABLE canaries (id TEXT PRIMARY KEY, name TEXT NOT NULL UNIQUE,"
    " document TEXT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE TABLE outbox (id TEXT PRIMARY KEY, webhook TEXT NOT NULL, family_id TEXT NOT NULL,"
    " created_at_ms BIGINT NOT NULL, attempts BIGINT NOT NULL, due_at_ms BIGINT NOT NULL,"
    " document TEXT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE INDEX outbox_by_family ON outbox (webhook, family_id)",
    "CREATE TABLE meters (holder_id TEXT NOT NULL, scope_id TEXT NOT NULL, document TEXT NOT NULL,"
    " mac BYTEA NOT NULL, PRIMARY KEY (holder_id, scope_id))" DB_CLUSTERED,
    "CREATE TABLE changes (counter BIGINT PRIMARY KEY, id TEXT NOT NULL,"
    " ended BIGINT NOT NULL)" DB_CLUSTERED,
    "CREATE TABLE injectors (name TEXT NOT NULL, instance TEXT NOT NULL, applied BIGINT NOT NULL,"
    " lease_ms BIGINT NOT NULL, flushed BIGINT NOT NULL, reach TEXT NOT NULL,"
    " reset_below BIGINT NOT NULL, joined_at_ms BIGINT NOT NULL, address TEXT NOT NULL,"
    " version TEXT NOT NULL, problem TEXT NOT NULL, PRIMARY KEY (name, instance))",
    "CREATE TABLE approvals (id TEXT PRIMARY KEY, token_id TEXT NOT NULL, family_id TEXT NOT NULL,"
    " identity_id TEXT NOT NULL, digest TEXT NOT NULL, state TEXT NOT NULL,"
    " created_at_ms BIGINT NOT NULL, expires_at_ms BIGINT NOT NULL, mac BYTEA NOT NULL,"
    " document TEXT NOT NULL)",
    "CREATE INDEX approvals_by_digest ON approvals (token_id, digest)",
    "CREATE INDEX approvals_by_expiry ON approvals (expires_at_ms)",

    "CREATE TABLE audit_blocks (first_seq BIGINT PRIMARY KEY, last_seq BIGINT NOT NULL,"
    " min_time_ms BIGINT NOT NULL, max_time_ms BIGINT NOT NULL, hash BYTEA NOT NULL,"
    " key_id TEXT NOT NULL, signature BYTEA NOT NULL, encoding BIGINT NOT NULL,"
    " times BYTEA NOT NULL, marks BYTEA NOT NULL, lines BYTEA NOT NULL)",
    "CREATE TABLE audit_terms (term TEXT NOT NULL, span BIGINT NOT NULL,"
    " events BYTEA NOT NULL, PRIMARY KEY (term, span))" DB_CLUSTERED,
    "CREATE TABLE audit_crowds (bucket BIGINT NOT NULL, start BIGINT NOT NULL,"
    " entries BYTEA NOT NULL, PRIMARY KEY (bucket, start))",
    "CREATE TABLE audit_ticks (span BIGINT NOT NULL, tick BIGINT NOT NULL,"
    " events BYTEA NOT NULL, PRIMARY KEY (span, tick))" DB_CLUSTERED,
    "CREATE TABLE audit_spans (span BIGINT PRIMARY KEY, min_time_ms BIGINT NOT NULL,"
    " max_time_ms BIGINT NOT NULL)" DB_CLUSTERED,
    "CREATE TABLE audit_head (id BIGINT PRIMARY KEY, seq BIGINT NOT NULL, hash BYTEA NOT NULL,"
    " signature BYTEA NOT NULL, mac BYTEA NOT NULL)" DB_CLUSTERED,
    "CREATE TABLE audit_anchor (id BIGINT PRIMARY KEY, seq BIGINT NOT NULL, hash BYTEA NOT NULL,"
    " until_ms BIGINT NOT NULL, carried TEXT NOT NULL, mac BYTEA NOT NULL)",
    "CREATE TABLE spools (id TEXT PRIMARY KEY, high_water BIGINT NOT NULL,"
    " last_seq BIGINT NOT NULL)" DB_CLUSTERED,
    NULL,
};

/* migrations[n] leads from format n to n + 1. Add to the end, and never edit a released one. */
static const char *const *const migrations[] = { format_1 };

#define PRESENT_FORMAT ((int64_t)COUNT(migrations))

const char *const schema_restored_tables[] = {
    "sealed",      "secrets",      "scopes",      "removed",      "identities",  "tokens",
    "credentials", "audit_blocks", "audit_terms", "audit_crowds", "audit_ticks", "audit_spans",
    "audit_head",  "audit_anchor", "meters",      "canaries",     "approvals",   NULL,
};

/* Read from the statements themselves, so that no copy can leave out a table that was added. */
bool schema_table(size_t index, char out[SCHEMA_NAME_SIZE])
{
    const struct slice prefix = S("CREATE TABLE ");

    for (size_t format = 0; format < COUNT(migrations); format++) {
        for (const char *const *sql = migrations[format]; *sql; sql++) {
            if (!slice_starts(slice_of(*sql), prefix) || index-- > 0)
                continue;
            struct slice rest = slice_skip(slice_of(*sql), prefix.len);
            return slice_to_string(slice_take_until(&rest, ' '), out, SCHEMA_NAME_SIZE);
        }
    }
    return false;
}

/* 0 if db is no store. */
static bool read_format(struct db *db, int64_t *format, struct err *err)
{
    bool has_meta = false, has_keyring = false;

    *format = 0;
    if (!db_has_table(db, "meta", &has_meta, err) ||
        !db_has_table(db, "keyring", &has_keyring, err))
        return false;
    if (!has_meta || !has_keyring)
        return true;

    OWNED(db_rows_close)
    struct db_rows rows = db_query(db, "SELECT value FROM meta WHERE name = 'format'", DB_NO_ARGS);
    if (db_next(&rows) && db_int(&rows, 0) > 0)
        *format = db_int(&rows, 0);
    return db_rows_ok(&rows, err);
}

bool schema_is_newer(int64_t format)
{
    return format > PRESENT_FORMAT;
}

bool schema_find(struct db *db, bool *out, struct err *err)
{
    return db_has_table(db, "keyring", out, err) && (*out || db_has_table(db, "meta", out, err));
}

bool schema_check(struct db *db, struct err *err)
{
    int64_t format = 0;

    if (!read_format(db, &format, err))
        return false;
    if (format == 0) {
        err_set(err, &ERR_STORE_FORMAT, "the file is not a Locum store");
        return fail_hint(err, "Check the path. To start afresh, move the file aside.");
    }
    if (schema_is_newer(format)) {
        err_set(err, &ERR_STORE_FORMAT,
                "a newer Locum wrote the store: its format is %" PRId64
                ", and this release reads up to %" PRId64,
                format, PRESENT_FORMAT);
        return fail_hint(err, "Upgrade Locum. The store has not been changed.");
    }
    return true;
}

static bool schema_apply(struct db *db, struct err *err)
{
    int64_t format = 0;

    if (!read_format(db, &format, err))
        return false;
    if (format >= PRESENT_FORMAT)
        return true;
    if (!db_lift_limits(db, err))
        return false;
    for (; format < PRESENT_FORMAT; format++) {
        for (const char *const *sql = migrations[format]; *sql; sql++) {
            if (!db_define(db, *sql, err))
                return fail_context(err, "upgrading to format %" PRId64, format + 1);
        }
    }
    return db_run(db, "UPDATE meta SET value = $1 WHERE name = 'format'", DB_ARGS(DB_INT(format)),
                  err);
}

bool schema_create(struct db *db, struct err *err)
{
    bool exists = false;

    if (!schema_find(db, &exists, err))
        return false;
    return exists ? fail(err, &ERR_CONFLICT, "the database holds a store already")
                  : schema_apply(db, err);
}

bool schema_upgrade(struct db *db, struct err *err)
{
    bool ok = db_begin(db, err) && schema_apply(db, err) && db_commit(db, err);

    db_rollback(db);
    return ok;
}
