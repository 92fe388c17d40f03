#include "store/parsed.h"

#ifndef JANSSON_THREAD_SAFE_REFCOUNT
#error "Threads share documents, so jansson must count references atomically."
#endif

/* Parsed, a document takes about ten times the room of its text. */
#define TEXT_LIMIT (2 * MIB)

static void release(void *document)
{
    json_decref(document);
}

static void forget_all(struct parsed *parsed)
{
    map_free(&parsed->by_mac, release);
    parsed->text_size = 0;
}

/* A full table starts afresh, which also clears out the versions that have been replaced. */
static void keep(struct parsed *parsed, struct slice mac, size_t text_size, json_t *document)
{
    if (text_size > TEXT_LIMIT || map_get(&parsed->by_mac, mac))
        return;
    if (parsed->text_size + text_size > TEXT_LIMIT)
        forget_all(parsed);
    if (map_add(&parsed->by_mac, mac, document)) {
        json_incref(document);
        parsed->text_size += text_size;
    }
}

bool parsed_get(struct parsed *parsed, struct slice mac, struct slice text, json_t **out,
                struct err *err)
{
    pthread_mutex_lock(&parsed->lock);
    *out = json_incref(map_get(&parsed->by_mac, mac));
    pthread_mutex_unlock(&parsed->lock);
    if (*out)
        return true;
    if (!json_parse(text, out, err))
        return false;
    pthread_mutex_lock(&parsed->lock);
    keep(parsed, mac, text.len, *out);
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
