/* A scratch store for each test, and short ways to fill it and to tamper with it. */
#pragma once
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* common/err.h has its own; fail_msg needs cmocka's, so it is not used either */

#include "common/clock.h"
#include "common/record.h"
#include "store/audit.h"
#include "store/backup.h"
#include "store/grant.h"
#include "store/proof.h"
#include "tests/unit/store/postgres.h"

#define KEY_A ((struct unlock){ UNLOCK_KEY_FILE, S("0123456789abcdef0123456789abcdef-first\n") })
#define KEY_B ((struct unlock){ UNLOCK_KEY_FILE, S("0123456789abcdef0123456789abcdef-second\n") })
#define KEY_C ((struct unlock){ UNLOCK_COMMAND, S("0123456789abcdef0123456789abcdef-third\n") })
#define PASSPHRASE ((struct unlock){ UNLOCK_PASSPHRASE, S("correct horse battery staple") })

#define VALUE "real-value-9f8e7d6c5b4a"
#define TOKEN "lcm_the-token-string"
#define PLACEHOLDER "ghp_the-placeholder"

extern const struct store_actor admin;
extern struct err err;
extern struct store *store;       /* open, with KEY_A */
extern char store_path[PATH_MAX]; /* or URL */

int fixture_setup(void **state);
int file_setup(void **state);
int postgres_setup(void **state);
int fixture_teardown(void **state);
#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)
#define FILE_TEST(test) cmocka_unit_test_setup_teardown(test, file_setup, fixture_teardown)
#define POSTGRES_TEST(test) cmocka_unit_test_setup_teardown(test, postgres_setup, fixture_teardown)

/* Each program is run twice: on SQLite, and then on PostgreSQL. A STORE_TEST is in both runs. */
#define RUN_STORE_TESTS(tests) run_store_tests(tests, COUNT(tests))
int run_store_tests(const struct CMUnitTest *tests, size_t count);

/* For a call that takes &err. */
#define assert_ok(call) check_ok(call, __FILE__, __LINE__)
#define assert_fails(call, kind, words) check_fails(call, kind, words, __FILE__, __LINE__)
void check_ok(bool ok, const char *file, int line);
void check_fails(bool ok, const struct err_kind *kind, const char *words, const char *file,
                 int line);

/* A path in the scratch folder, valid until the next call. */
const char *scratch(const char *name);
void write_file(const char *path, struct slice bytes);
/* Every file of the scratch folder: its name, then its bytes. And all that PostgreSQL holds. */
struct buf read_folder(void);
bool folder_contains(const char *text);

void reopen(struct unlock unlock);
/* Runs SQL as another program would. */
PRINTF_LIKE(2, 3) void tamper(const char *path, const char *format, ...);

struct store_txn *begin(void);
/* With an event of type "test". */
void commit(struct store_txn *txn);

const char *text_of(const json_t *object, const char *key);
int64_t number_of(const json_t *object, const char *key);

struct ids {
    char secret[ID_SIZE], scope[ID_SIZE], token[ID_SIZE];
};

/* Adds a secret with VALUE, a scope of the same name, and a token on it for an hour. */
struct ids add_all(const char *name, const char *token, const char *placeholder);
void add_token(struct store_txn *txn, const char *scope_id, const char *subject,
               int64_t expires_at_ms, const char *string, char id[ID_SIZE]);

/* As store_grant, now. out may be NULL. */
bool resolve(const char *string, json_t **out);
void assert_grants_value(const char *string, const char *value);
void revoke_token(const char *id);

/* Request number n: every field follows from n, and times do not rise with it. */
struct record sample_record(uint64_t n);
void add_to_batch(struct buf *batch, uint64_t number, const struct record *record);
void deliver(const char *spool, uint64_t first, uint64_t last);

/* All that match, parsed, read a page of query.limit at a time. */
json_t *search(struct audit_query query);
size_t count_events(const char *type);
struct audit_verdict check_log(void);
void assert_verifies(void);
