#include "tests/unit/store/fixture.h"

#include <dirent.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const struct store_actor admin = { "admin", "testing" };
struct err err;
struct store *store;
char store_path[PATH_MAX];

static char folder[PATH_MAX / 2];

void check_ok(bool ok, const char *file, int line)
{
    _assert_true(ok, err.message, file, line);
}

void check_fails(bool ok, const struct err_kind *kind, const char *words, const char *file,
                 int line)
{
    _assert_true(!ok, "the call should have failed", file, line);
    _assert_true(err.kind == kind && strstr(err.message, words), err.message, file, line);
}

const char *scratch(const char *name)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return path;
}

int run_store_tests(const struct CMUnitTest *tests, size_t count)
{
    struct CMUnitTest chosen[64];
    size_t chosen_count = 0;

    for (size_t i = 0; i < count; i++) {
        if (tests[i].setup_func == (has_postgres() ? file_setup : postgres_setup))
            continue;
        assert_true(chosen_count < COUNT(chosen));
        chosen[chosen_count++] = tests[i];
    }
    return _cmocka_run_group_tests("tests", chosen, chosen_count, NULL, NULL);
}

int file_setup(void **state)
{
    return fixture_setup(state);
}

int postgres_setup(void **state)
{
    return fixture_setup(state);
}

int fixture_setup(void **state)
{
    const char *temporary = getenv("TMPDIR");

    (void)state;
    assert_true(base_init());
    /* The name has characters that mean something in a URI. */
    snprintf(folder, sizeof(folder), "%s/locum store?#%%41-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(folder));
    if (has_postgres())
        postgres_reset(store_path);
    else
        snprintf(store_path, sizeof(store_path), "%s", scratch("store.db"));
    assert_ok(store_create(store_path, &KEY_A, &admin, &err));
    reopen(KEY_A);
    return 0;
}

static void each_file(void (*visit)(const char *path, struct buf *out), struct buf *out)
{
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.')
            visit(path, out);
        free(entries[i]);
    }
    free(entries);
}

static void remove_file(const char *path, struct buf *unused)
{
    (void)unused;
    assert_int_equal(unlink(path), 0);
}

int fixture_teardown(void **state)
{
    (void)state;
    store_close(&store);
    each_file(remove_file, NULL);
    return rmdir(folder);
}

void write_file(const char *path, struct slice bytes)
{
    FILE *file = fopen(path, "wb");

    assert_non_null(file);
    assert_int_equal(fwrite(bytes.ptr, 1, bytes.len, file), bytes.len);
    assert_int_equal(fclose(file), 0);
}

static void append_file(const char *path, struct buf *out)
{
    FILE *file = fopen(path, "rb");
    uint8_t chunk[4096];

    assert_non_null(file);
    buf_add_string(out, path);
    for (size_t len; (len = fread(chunk, 1, sizeof(chunk), file)) > 0;)
        buf_add(out, slice_make(chunk, len));
    assert_int_equal(fclose(file), 0);
}

struct buf read_folder(void)
{
    struct buf all = BUF(256 * MIB);

    each_file(append_file, &all);
    if (has_postgres())
        postgres_dump(&all);
    assert_true(buf_ok(&all));
    return all;
}

bool folder_contains(const char *text)
{
    OWNED(buf_free) struct buf all = read_folder();

    return slice_contains(buf_slice(&all), slice_of(text));
}

void reopen(struct unlock unlock)
{
    store_close(&store);
    assert_ok(store_open(store_path, &unlock, &store, &err));
}

void tamper(const char *path, const char *format, ...)
{
    char sql[2048];
    sqlite3 *db = NULL;
    va_list args;

    va_start(args, format);
    vsnprintf(sql, sizeof(sql), format, args);
    va_end(args);
    if (store_is_url(path)) {
        postgres_run(sql);
        return;
    }
    assert_int_equal(sqlite3_open(path, &db), SQLITE_OK);
    if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
        assert_string_equal(sqlite3_errmsg(db), "");
    assert_true(sqlite3_total_changes(db) > 0);
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
}

struct store_txn *begin(void)
{
    struct store_txn *txn = NULL;

    assert_ok(store_write(store, &txn, &err));
    return txn;
}

void commit(struct store_txn *txn)
{
    assert_ok(store_audit(txn, "test", &admin, json_object(), &err));
    assert_ok(store_commit(&txn, &err));
}

const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

int64_t number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

void add_token(struct store_txn *txn, const char *scope_id, const char *subject,
               int64_t expires_at_ms, const char *string, char id[ID_SIZE])
{
    OWNED(json_release)
    json_t *token = json_pack("{s:s, s:I, s:[s], s:[s]}", "subject", subject, "expires_at_ms",
                              (json_int_t)expires_at_ms, "scope_ids", scope_id, "scopes", subject);

    assert_ok(store_insert(txn, STORE_TOKEN, token, &err));
    snprintf(id, ID_SIZE, "%s", text_of(token, "id"));
    assert_ok(store_token_add_string(txn, id, slice_of(string), NULL, NULL, &err));
}

struct ids add_all(const char *name, const char *token, const char *placeholder)
{
    OWNED(json_release)
    json_t *secret = json_pack("{s:s, s:[{s:s}]}", "name", name, "hosts", "host", "api.test");
    OWNED(json_release) json_t *values = json_pack("{s:s}", "value", VALUE);
    struct store_txn *txn = begin();
    struct ids ids;

    assert_ok(store_secret_put(txn, secret, values, &err));
    snprintf(ids.secret, ID_SIZE, "%s", text_of(secret, "id"));

    OWNED(json_release)
    json_t *scope = json_pack("{s:s, s:s}", "name", name, "secret_id", ids.secret);
    assert_ok(store_insert(txn, STORE_SCOPE, scope, &err));
    snprintf(ids.scope, ID_SIZE, "%s", text_of(scope, "id"));

    add_token(txn, ids.scope, name, clock_wall_ms() + HOUR_MS, token, ids.token);
    assert_ok(
        store_token_add_string(txn, ids.token, slice_of(placeholder), ids.secret, "value", &err));
    commit(txn);
    return ids;
}

bool resolve(const char *string, json_t **out)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(json_release) json_t *unwanted = NULL;

    assert_ok(store_read(store, &txn, &err));
    return store_grant(txn, slice_of(string), clock_wall_ms(), out ? out : &unwanted, &err);
}

void assert_grants_value(const char *string, const char *value)
{
    OWNED(json_release) json_t *grant = NULL;

    assert_ok(resolve(string, &grant));
    const json_t *secret = json_array_get(json_object_get(grant, "secrets"), 0);
    assert_string_equal(text_of(json_object_get(secret, "values"), "value"), value);
}

void revoke_token(const char *id)
{
    OWNED(json_release) json_t *token = NULL;
    struct store_txn *txn = begin();
    bool changed = false;

    assert_ok(store_token_revoke(txn, id, &token, &changed, &err));
    assert_true(changed);
    commit(txn);
}

struct record sample_record(uint64_t n)
{
    static const char *const hosts[] = { "a.test", "b.test", "c.test" };
    static const char *const subjects[] = { "ci", "caf\xc3\xa9 \"x\"\\\x1f", "", "bot", "'; --" };
    struct record record = {
        .result = { .outcome = OUTCOME_COMPLETE, .allowed = n % 7 != 0, .bytes_up = n },
        .time_ms = 1700000000000 + (int64_t)n * 10 - (n % 997 == 0 ? 50000 : 0),
        .port = 443,
    };

    record.text[RECORD_TOKEN_ID] = n % 1000 == 500 ? S("tok_rare") : S("tok_common");
    record.text[RECORD_SUBJECT] = slice_of(subjects[n % COUNT(subjects)]);
    record.text[RECORD_SCOPE] = n % 2 ? S("odd") : S("even");
    record.text[RECORD_SECRET] = n % 2 ? S("first") : S("second");
    record.text[RECORD_HOST] = slice_of(hosts[n % COUNT(hosts)]);
    record.text[RECORD_METHOD] = S("GET");
    record.text[RECORD_PATH] = S("/a\",\"host\":\"forged.test\n");
    return record;
}

void add_to_batch(struct buf *batch, uint64_t number, const struct record *record)
{
    uint8_t encoded[RECORD_MAX_SIZE];

    record_encode(record, encoded);
    record_batch_add(batch, number, slice_make(encoded, record_size(record)));
    assert_true(buf_ok(batch));
}

void deliver(const char *spool, uint64_t first, uint64_t last)
{
    OWNED(buf_free) struct buf batch = BUF(4 * MIB);

    for (uint64_t n = first; n <= last; n++) {
        struct record record = sample_record(n);
        add_to_batch(&batch, n, &record);
    }
    assert_ok(store_audit_records(store, spool, buf_slice(&batch), &err));
}

static bool collect(void *events, struct slice line, struct err *error)
{
    json_t *event = NULL;

    return json_parse(line, &event, error) && json_array_append_new(events, event) == 0;
}

json_t *search(struct audit_query query)
{
    json_t *events = json_array();

    do {
        size_t before = json_array_size(events);
        int64_t next = 0;
        assert_ok(store_audit_query(store, &query, collect, events, &next, &err));
        if (next != 0)
            assert_int_equal(json_array_size(events) - before, query.limit);
        if (query.cursor != 0)
            assert_true(json_array_size(events) > before); /* a cursor promises more */
        query.cursor = next;
    } while (query.cursor != 0);
    return events;
}

size_t count_events(const char *type)
{
    OWNED(json_release) json_t *events = search((struct audit_query){ .equals[AUDIT_TYPE] = type });

    return json_array_size(events);
}

struct audit_verdict check_log(void)
{
    struct audit_verdict verdict;
    int64_t next = 0;

    assert_ok(store_audit_check(store, &(struct audit_check){ 0 }, &verdict, &next, &err));
    return verdict;
}

void assert_verifies(void)
{
    struct audit_verdict verdict = check_log();

    assert_string_equal(verdict.problem, "");
    assert_int_equal(verdict.good.seq + 1 - verdict.first_seq, count_events(NULL));
}
