#include "common/map.h"

#include <sodium.h>
#include <stdlib.h>

#define FIRST_BUCKET_COUNT 16

struct map_entry {
    struct map_entry *next;
    void *value;
    uint64_t hash;
    size_t key_len;
    uint8_t key[];
};

static uint64_t hash_key(const struct map *map, struct slice key)
{
    uint8_t bytes[crypto_shorthash_BYTES];
    uint64_t hash = 0;

    crypto_shorthash(bytes, key.len ? key.ptr : map->seed, key.len, map->seed);
    memcpy(&hash, bytes, sizeof(hash));
    return hash;
}

/* Keys may be credentials. They are compared only once the keyed hashes agree, so the time
 * taken tells a guesser nothing. */
static struct map_entry **find(const struct map *map, struct slice key)
{
    if (map->count == 0)
        return NULL;
    uint64_t hash = hash_key(map, key);

    for (struct map_entry **at = &map->buckets[hash & (map->bucket_count - 1)]; *at;
         at = &(*at)->next) {
        if ((*at)->hash == hash && slice_equal(slice_make((*at)->key, (*at)->key_len), key))
            return at;
    }
    return NULL;
}

void *map_get(const struct map *map, struct slice key)
{
    struct map_entry **at = find(map, key);
    return at ? (*at)->value : NULL;
}

static void link_entry(struct map_entry **buckets, size_t bucket_count, struct map_entry *entry)
{
    struct map_entry **bucket = &buckets[entry->hash & (bucket_count - 1)];
    entry->next = *bucket;
    *bucket = entry;
}

static bool grow(struct map *map)
{
    size_t bucket_count = size_max(map->bucket_count * 2, FIRST_BUCKET_COUNT);
    struct map_entry **buckets = calloc(bucket_count, sizeof(struct map_entry *));

    if (!buckets)
        return false;
    if (!map->buckets)
        randombytes_buf(map->seed, sizeof(map->seed));
    for (size_t i = 0; map->buckets && i < map->bucket_count; i++) {
        for (struct map_entry *entry = map->buckets[i], *next = NULL; entry; entry = next) {
            next = entry->next;
            link_entry(buckets, bucket_count, entry);
        }
    }
    free(map->buckets);
    map->buckets = buckets;
    map->bucket_count = bucket_count;
    return true;
}

bool map_add(struct map *map, struct slice key, void *value)
{
    if (key.len > MIB || (map->count == map->bucket_count && !grow(map)))
        return false;
    struct map_entry *entry = malloc(sizeof(*entry) + key.len);
    if (!entry)
        return false;

    *entry = (struct map_entry){ .value = value, .hash = hash_key(map, key), .key_len = key.len };
    if (key.len)
        memcpy(entry->key, key.ptr, key.len);
    link_entry(map->buckets, map->bucket_count, entry);
    map->count++;
    return true;
}

static void *unlink_entry(struct map *map, struct map_entry **at)
{
    struct map_entry *entry = *at;
    void *value = entry->value;

    *at = entry->next;
    map->count--;
    sodium_memzero(entry->key, entry->key_len);
    free(entry);
    return value;
}

void *map_remove(struct map *map, struct slice key)
{
    struct map_entry **at = find(map, key);
    return at ? unlink_entry(map, at) : NULL;
}

void map_free(struct map *map, void (*release)(void *value))
{
    for (size_t i = 0; i < map->bucket_count; i++) {
        while (map->buckets[i]) {
            void *value = unlink_entry(map, &map->buckets[i]);
            if (release)
                release(value);
        }
    }
    free(map->buckets);
    *map = (struct map){ 0 };
}
