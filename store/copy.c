#include "store/copy.h"

#include <stdio.h>

#include "store/keys.h"
#include "store/schema.h"

#define SQL_SIZE 512
#define MAX_COLUMNS 32

struct row {
    struct db_value values[MAX_COLUMNS];
    size_t count;
};

/* Of a table's rows, in any order. */
struct digest {
    uint8_t sum[MAC_SIZE];
    int64_t count;
};

static struct db_rows scan_table(struct db *db, const char *table)
{
    char sql[SQL_SIZE];

    snprintf(sql, sizeof(sql), "SELECT * FROM %s", table);
    return db_scan(db, sql, DB_NO_ARGS);
}

static bool read_row(const struct db_rows *rows, struct row *out, struct err *err)
{
    out->count = db_column_count(rows);
    if (out->count > MAX_COLUMNS)
        return fail(err, &ERR_INTERNAL, "it has over %d columns", MAX_COLUMNS);
    for (size_t i = 0; i < out->count; i++)
        out->values[i] = db_column(rows, i);
    return true;
}

static bool insert_row(struct db *db, const char *table, const struct row *row, struct err *err)
{
    OWNED(buf_free) struct buf sql = BUF(SQL_SIZE);

    buf_printf(&sql, "INSERT INTO %s VALUES (", table);
    for (size_t i = 1; i <= row->count; i++)
        buf_printf(&sql, "$%zu%s", i, i < row->count ? ", " : ")");
    const char *text = buf_string(&sql);
    return text ? db_run(db, text, (struct db_args){ row->values, row->count }, err)
                : fail_memory(err);
}

bool copy_table(struct db *to, struct db *from, const char *table, struct err *err)
{
    char sql[SQL_SIZE];
    struct row row;

    snprintf(sql, sizeof(sql), "DELETE FROM %s", table);
    if (!db_run(to, sql, DB_NO_ARGS, err))
        return false;

    OWNED(db_rows_close) struct db_rows rows = scan_table(from, table);
    while (db_next(&rows)) {
        if (!read_row(&rows, &row, err) || !insert_row(to, table, &row, err))
            return false;
    }
    return db_rows_ok(&rows, err);
}

bool copy_all_tables(struct db *to, struct db *from, struct err *err)
{
    char table[SCHEMA_NAME_SIZE];

    for (size_t i = 0; schema_table(i, table); i++) {
        if (!copy_table(to, from, table, err))
            return false;
    }
    return true;
}

static bool digest_table(struct db *db, const char *table, const uint8_t key[KEY_SIZE],
                         struct digest *out, struct err *err)
{
    OWNED(db_rows_close) struct db_rows rows = scan_table(db, table);
    uint8_t mac[MAC_SIZE];
    struct row row;

    *out = (struct digest){ 0 };
    while (db_next(&rows)) {
        if (!read_row(&rows, &row, err))
            return false;
        mac_compute(key, "copy", (struct db_args){ row.values, row.count }, mac);
        sodium_add(out->sum, mac, MAC_SIZE);
        out->count++;
    }
    return db_rows_ok(&rows, err);
}

bool copy_verify(struct db *copy, struct db *original, int64_t *rows, struct err *err)
{
    char table[SCHEMA_NAME_SIZE];
    uint8_t key[KEY_SIZE];
    struct digest got, wanted;

    randombytes_buf(key, sizeof(key));
    *rows = 0;
    for (size_t i = 0; schema_table(i, table); i++) {
        if (!digest_table(copy, table, key, &got, err) ||
            !digest_table(original, table, key, &wanted, err))
            return false;
        if (got.count != wanted.count || memcmp(got.sum, wanted.sum, MAC_SIZE) != 0)
            return fail(err, &ERR_INTERNAL, "the copy of the table '%s' differs from it", table);
        *rows += got.count;
    }
    return true;
}
