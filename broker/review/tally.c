#include "broker/review/tally.h"

#include <stdlib.h>

#include "broker/document.h"
#include "common/json_memory.h"

#define KEY_MAX_LEN (32 * KIB)
#define KEYS_MAX_SIZE (4 * MIB)

static struct tally_row *add_row(struct tally *tally, struct slice key)
{
    struct tally_row *row = arena_alloc(&tally->arena, 1, sizeof(*row));

    if (!row || !arena_keep(&tally->arena, &key) || !map_add(&tally->by_key, key, row))
        return NULL;
    row->key = key;
    row->next = tally->rows;
    tally->rows = row;
    tally->key_bytes += key.len;
    return row;
}

struct tally_row *tally_row(struct tally *tally, const struct slice *key)
{
    struct buf *text = &tally->scratch;

    text->limit = KEY_MAX_LEN;
    buf_clear(text);
    for (size_t i = 0; tally->key_names[i]; i++) {
        buf_add_byte(text, i == 0 ? '[' : ',');
        buf_add(text, key[i].len ? key[i] : S("null"));
    }
    buf_add_byte(text, ']');
    if (!buf_ok(text))
        return &tally->overflow;

    struct tally_row *row = map_get(&tally->by_key, buf_slice(text));
    if (row)
        return row;
    if (tally->by_key.count == TALLY_MAX_ROWS || tally->key_bytes >= KEYS_MAX_SIZE)
        return &tally->overflow;
    return add_row(tally, buf_slice(text));
}

bool tally_add(struct tally *tally, const struct slice *key, size_t count, struct err *err)
{
    struct tally_row *row = tally_row(tally, key);

    if (!row)
        return fail_memory(err);
    row->counts[count]++;
    return true;
}

static int64_t weight(const struct tally_row *row)
{
    int64_t sum = 0;

    for (size_t i = 0; i < TALLY_MAX_COUNTS; i++)
        sum += row->counts[i];
    return sum;
}

static int largest_first(const void *left, const void *right)
{
    const struct tally_row *a = left, *b = right;

    if (weight(a) != weight(b))
        return weight(a) > weight(b) ? -1 : 1;
    /* No JSON array is the start of another. */
    return memcmp(a->key.ptr, b->key.ptr, size_min(a->key.len, b->key.len));
}

static void add_counts(struct tally_row *sum, const struct tally_row *row)
{
    for (size_t i = 0; i < TALLY_MAX_COUNTS; i++)
        sum->counts[i] += row->counts[i];
}

/* Takes object and gives it back, or NULL. */
static json_t *with_counts(const struct tally *tally, const struct tally_row *row, json_t *object)
{
    for (size_t i = 0; tally->count_names[i]; i++) {
        if (json_object_set_new(object, tally->count_names[i], json_integer(row->counts[i])) != 0)
            json_release(&object);
    }
    return object;
}

static json_t *row_to_json(const struct tally *tally, const struct tally_row *row)
{
    OWNED(json_release) json_t *key = NULL;
    struct err ignored;

    /* A key that is no JSON comes of an edited log, and is shown as unknown. */
    if (!json_try_parse(row->key, 0, &key, NULL, &ignored))
        return NULL;
    json_t *object = json_object();
    for (size_t i = 0; tally->key_names[i]; i++) {
        json_t *value = json_array_get(key, i);

        if (json_object_set(object, tally->key_names[i], value ? value : json_null()) != 0)
            json_release(&object);
    }
    return with_counts(tally, row, object);
}

bool tally_write(const struct tally *tally, size_t limit, json_t *into, const char *name,
                 struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct tally_row *rows = arena_alloc(&arena, tally->by_key.count + 1, sizeof(*rows));
    struct tally_row total = tally->overflow, others = tally->overflow;
    size_t count = 0;

    if (!rows)
        return fail_memory(err);
    for (const struct tally_row *row = tally->rows; row; row = row->next) {
        if (weight(row) > 0)
            rows[count++] = *row;
    }
    qsort(rows, count, sizeof(*rows), largest_first);

    json_t *items = json_array();
    for (size_t i = 0; i < count; i++) {
        add_counts(&total, &rows[i]);
        if (i < limit)
            json_append(&items, row_to_json(tally, &rows[i]));
        else
            add_counts(&others, &rows[i]);
    }
    /* clang-format off */
    return document_set(into, name, json_pack("{so so so}",
        "total", with_counts(tally, &total, json_object()),
        "items", items,
        "others", weight(&others) ? with_counts(tally, &others, json_object()) : json_null()), err);
    /* clang-format on */
}

void tally_free(struct tally *tally)
{
    map_free(&tally->by_key, NULL);
    buf_free(&tally->scratch);
    arena_free(&tally->arena);
    tally->rows = NULL;
}
