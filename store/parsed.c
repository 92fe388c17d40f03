#include "store/parsed.h"

#include <stdlib.h>

#ifndef JANSSON_THREAD_SAFE_REFCOUNT
#error "Threads share documents, so jansson must count references atomically."
#endif

/* Parsed, a document takes about ten times the room of its text. */
#define TEXT_LIMIT (2 * MIB)

struct entry {
    json_t *document;
    size_t text_size, mac_len;
    uint8_t mac[];
};

static void release(void *context)
{
    struct entry *entry = context;

    json_decref(entry->document);
    free(entry);
}

static void forget_all(struct parsed *parsed)
{
    map_free(&parsed->by_id, release);
    parsed->text_size = 0;
}

/* It replaces the row's other version. A full table starts afresh, without the removed rows. */
static void keep(struct parsed *parsed, const struct parsed_row *row, json_t *document)
{
    struct entry *entry = map_remove(&parsed->by_id, row->id);

    if (entry) {
        parsed->text_size -= entry->text_size;
        release(entry);
    }
    if (row->text.len > TEXT_LIMIT)
        return;
    if (parsed->text_size + row->text.len > TEXT_LIMIT)
        forget_all(parsed);
    entry = malloc(sizeof(*entry) + row->mac.len);
    if (!entry || !map_add(&parsed->by_id, row->id, entry)) {
        free(entry);
        return;
    }
    *entry = (struct entry){ json_incref(document), row->text.len, row->mac.len };
    memcpy(entry->mac, row->mac.ptr, row->mac.len);
    parsed->text_size += row->text.len;
}

bool parsed_get(struct parsed *parsed, const struct parsed_row *row, json_t **out, struct err *err)
{
    pthread_mutex_lock(&parsed->lock);
    const struct entry *entry = map_get(&parsed->by_id, row->id);
    bool is_kept = entry && slice_equal(slice_make(entry->mac, entry->mac_len), row->mac);

    *out = is_kept ? json_incref(entry->document) : NULL;
    pthread_mutex_unlock(&parsed->lock);
    if (is_kept)
        return true;
    if (!json_parse(row->text, out, err))
        return false;
    pthread_mutex_lock(&parsed->lock);
    keep(parsed, row, *out);
    pthread_mutex_unlock(&parsed->lock);
    return true;
}

void parsed_clear(struct parsed *parsed)
{
    pthread_mutex_lock(&parsed->lock);
    forget_all(parsed);
    pthread_mutex_unlock(&parsed->lock);
}

void parsed_free(struct parsed *parsed)
{
    forget_all(parsed);
    pthread_mutex_destroy(&parsed->lock);
}
