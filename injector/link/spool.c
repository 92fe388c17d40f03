#include "injector/link/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "injector/health.h"

#define CHUNK_SIZE (256 * KIB)
#define PEEK_MAX 4096
#define LOCK_WAIT_MS (5 * SECOND_MS)

enum slot_state {
    FREE,
    BEGUN,
    FINISHED,
};

/* Each opening of the spool numbers its records in a new series, so copies of one folder never give
 * two records the same number. The time serves only to keep leftovers in order. */
struct series {
    uint32_t opened_s, random[2];
};

/* As it lies in the file. state is written last. */
struct spool_slot {
    _Atomic uint8_t state;
    uint8_t table;
    uint16_t len;
    struct series series;
    uint64_t number; /* within the series */
    uint8_t record[];
};

/* Most records fit a disk sector, and all fit a page: neither is torn when power fails. */
static const struct table_format {
    const char *file;
    size_t slot_size;
} formats[] = { { "short", 512 }, { "long", 4096 } };

_Static_assert(sizeof(struct spool_slot) + RECORD_MAX_SIZE <= 4096, "a long slot holds any record");

struct pointers {
    void **items;
    size_t count, capacity;
};

struct table {
    int fd;
    struct pointers chunks, free; /* the last freed is the first reused, so few pages are dirty */
};

struct spool {
    struct series series;
    int folder, bell;
    size_t limit;
    pthread_mutex_t lock; /* for all below */
    struct table tables[COUNT(formats)];
    size_t size;
    atomic_size_t used_size;  /* of the slots that hold records; read without the lock */
    struct pointers finished; /* by series, and then by number */
    uint64_t last_number, dropped;
    bool is_open, dirty, sync_failed, is_ringing;
    bool is_full;      /* for a record of the next size */
    size_t full_index; /* in formats */
};

static bool pointers_widen(struct pointers *list, size_t more)
{
    void **items = reallocarray(list->items, list->capacity + more, sizeof(*items));

    if (!items)
        return false;
    list->items = items;
    list->capacity += more;
    return true;
}

static void pointers_push(struct pointers *list, void *item)
{
    list->items[list->count++] = item;
}

static struct slice record_of(const struct spool_slot *slot)
{
    return slice_make(slot->record, slot->len);
}

static bool holds_record(const struct spool_slot *slot, size_t table)
{
    struct record record;

    if (slot->state == FREE)
        return false;
    if (slot->state <= FINISHED && slot->table == table && slot->number <= INT64_MAX &&
        slot->len <= formats[table].slot_size - sizeof(*slot) &&
        record_decode(record_of(slot), &record))
        return true;
    log_line(LOG_ERROR, "a damaged record in the audit spool is lost");
    return false;
}

/* Maps the table's next chunk, claiming its disk space first. */
static bool add_chunk(struct spool *spool, size_t index)
{
    struct table *table = &spool->tables[index];
    size_t slot_size = formats[index].slot_size, count = CHUNK_SIZE / slot_size;
    off_t offset = (off_t)(table->chunks.count * CHUNK_SIZE);

    if ((errno = posix_fallocate(table->fd, offset, CHUNK_SIZE)) != 0)
        return false;
    uint8_t *chunk = mmap(NULL, CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, table->fd, offset);
    if (chunk == MAP_FAILED)
        return false;
    if (!pointers_widen(&table->chunks, 1) || !pointers_widen(&table->free, count) ||
        !pointers_widen(&spool->finished, count)) {
        munmap(chunk, CHUNK_SIZE);
        return false;
    }
    pointers_push(&table->chunks, chunk);
    spool->size += CHUNK_SIZE;

    while (count-- > 0) {
        struct spool_slot *slot = (struct spool_slot *)(chunk + count * slot_size);
        bool is_used = holds_record(slot, index);

        pointers_push(is_used ? &spool->finished : &table->free, slot);
        spool->used_size += is_used ? slot_size : 0;
    }
    return true;
}

/* Short records leave a chunk for the long table, whose slots can hold either kind. */
static struct spool_slot *take_slot(struct spool *spool, size_t index)
{
    if (spool->sync_failed)
        return NULL;
    for (; index < COUNT(formats); index++) {
        struct pointers *free_slots = &spool->tables[index].free;
        size_t kept = index == 0 && spool->tables[1].chunks.count == 0 ? CHUNK_SIZE : 0;

        if (free_slots->count == 0 &&
            (spool->size + CHUNK_SIZE + kept > spool->limit || !add_chunk(spool, index)))
            continue;
        if (free_slots->count > 0) {
            struct spool_slot *slot = free_slots->items[--free_slots->count];
            slot->table = (uint8_t)index;
            return slot;
        }
    }
    health_report(HEALTH_SPOOL_FULL);
    return NULL;
}

static void set_bell(struct spool *spool)
{
    bool should_ring = spool->dirty || spool->sync_failed || spool->is_full;
    eventfd_t count = 0;

    if (should_ring != spool->is_ringing &&
        (should_ring ? eventfd_write(spool->bell, 1) : eventfd_read(spool->bell, &count)) == 0)
        spool->is_ringing = should_ring;
}

int spool_bell(const struct spool *spool)
{
    return spool->bell;
}

struct spool_slot *spool_begin(struct spool *spool, const struct record *record)
{
    size_t len = record_size(record);
    size_t index = len <= formats[0].slot_size - sizeof(struct spool_slot) ? 0 : 1;

    pthread_mutex_lock(&spool->lock);
    struct spool_slot *slot = take_slot(spool, index);
    if (!slot) {
        spool->is_full = true;
        spool->full_index = index;
    } else {
        spool->used_size += formats[slot->table].slot_size;
        slot->len = (uint16_t)len;
        slot->number = 0;
        record_encode(record, slot->record);
        atomic_store_explicit(&slot->state, BEGUN, memory_order_release);
        spool->dirty = true;
    }
    set_bell(spool);
    pthread_mutex_unlock(&spool->lock);
    return slot;
}

bool spool_is_crowded(struct spool *spool)
{
    return spool->used_size >= spool->limit / 4 * 3;
}

static void number_slot(struct spool *spool, struct spool_slot *slot)
{
    slot->series = spool->series;
    slot->number = ++spool->last_number;
    atomic_store_explicit(&slot->state, FINISHED, memory_order_release);
    spool->dirty = true;
}

size_t spool_finish(struct spool *spool, struct spool_slot *slot,
                    const struct record_result *result)
{
    record_encode_result(result, slot->record);

    pthread_mutex_lock(&spool->lock);
    number_slot(spool, slot);
    pointers_push(&spool->finished, slot);
    set_bell(spool);
    size_t waiting = spool->finished.count;
    pthread_mutex_unlock(&spool->lock);
    return waiting;
}

static int compare_series(const struct series *a, const struct series *b)
{
    if (a->opened_s != b->opened_s)
        return a->opened_s > b->opened_s ? 1 : -1;
    return memcmp(a->random, b->random, sizeof(a->random));
}

size_t spool_peek(struct spool *spool, char id[ID_SIZE], struct buf *batch)
{
    void *slots[PEEK_MAX];
    size_t added = 0;

    pthread_mutex_lock(&spool->lock);
    size_t count = size_min(spool->finished.count, PEEK_MAX);
    if (count)
        memcpy(slots, spool->finished.items, count * sizeof(*slots));
    pthread_mutex_unlock(&spool->lock);

    if (count == 0)
        return 0;

    /* A finished slot does not change, so it can be read without the lock. */
    const struct series *series = &((const struct spool_slot *)slots[0])->series;
    snprintf(id, ID_SIZE, "spl_%08" PRIx32 "%08" PRIx32 "%08" PRIx32, series->opened_s,
             series->random[0], series->random[1]);
    for (; added < count && batch->limit - batch->len >= 2 * RECORD_MAX_SIZE; added++) {
        const struct spool_slot *slot = slots[added];

        if (compare_series(&slot->series, series) != 0)
            break;
        record_batch_add(batch, slot->number, record_of(slot));
    }
    return added;
}

void spool_drop(struct spool *spool, size_t count)
{
    struct pointers *finished = &spool->finished;

    pthread_mutex_lock(&spool->lock);
    for (size_t i = 0; i < count; i++) {
        struct spool_slot *slot = finished->items[i];
        spool->used_size -= formats[slot->table].slot_size;
        atomic_store_explicit(&slot->state, FREE, memory_order_relaxed);
        pointers_push(&spool->tables[slot->table].free, slot);
    }
    finished->count -= count;
    if (count)
        memmove(finished->items, finished->items + count, finished->count * sizeof(void *));
    spool->dropped += count;
    pthread_mutex_unlock(&spool->lock);
}

void spool_progress(struct spool *spool, uint64_t *finished, uint64_t *dropped)
{
    pthread_mutex_lock(&spool->lock);
    *finished = spool->dropped + spool->finished.count;
    *dropped = spool->dropped;
    pthread_mutex_unlock(&spool->lock);
}

/* An injector that is not ready gets no requests, so none would find out whether it still is not.
 */
static void look_for_room(struct spool *spool)
{
    struct spool_slot *slot = take_slot(spool, spool->full_index);

    spool->is_full = !slot;
    if (slot)
        pointers_push(&spool->tables[slot->table].free, slot);
}

void spool_sync(struct spool *spool)
{
    bool ok = true;

    pthread_mutex_lock(&spool->lock);
    if (spool->is_full)
        look_for_room(spool);
    bool due = spool->dirty || spool->sync_failed;
    spool->dirty = false;
    set_bell(spool);
    pthread_mutex_unlock(&spool->lock);
    if (!due)
        return;

    for (size_t i = 0; i < COUNT(formats); i++)
        ok &= fdatasync(spool->tables[i].fd) == 0;
    if (!ok)
        health_report(HEALTH_SPOOL_UNSYNCED);
    pthread_mutex_lock(&spool->lock);
    spool->sync_failed = !ok;
    set_bell(spool);
    pthread_mutex_unlock(&spool->lock);
}

/* Opening. */

/* The injector before this one may still be on its way out. */
static bool lock_folder(struct spool *spool, const char *folder, struct err *err)
{
    int64_t deadline = clock_steady_ms() + LOCK_WAIT_MS;

    if (!folder_make(folder, err))
        return false;
    spool->folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (spool->folder < 0)
        return fail_errno(err, "cannot open %s", folder);
    while (flock(spool->folder, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || clock_steady_ms() > deadline)
            return fail_errno(err, "cannot lock %s, which another injector may be using", folder);
        clock_sleep_ms(20);
    }
    return true;
}

static bool open_table(struct spool *spool, size_t index, struct err *err)
{
    struct table *table = &spool->tables[index];
    const char *name = formats[index].file;
    struct stat status;

    table->fd = openat(spool->folder, name, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (table->fd < 0 || fstat(table->fd, &status) != 0)
        return fail_errno(err, "cannot open the spool's file '%s'", name);
    while ((table->chunks.count + 1) * CHUNK_SIZE <= (size_t)status.st_size) {
        if (!add_chunk(spool, index))
            return fail_errno(err, "cannot map the spool's file '%s'", name);
    }
    return true;
}

static void begin_series(struct spool *spool)
{
    struct series *series = &spool->series;

    series->opened_s = (uint32_t)(clock_wall_ms() / SECOND_MS);
    randombytes_buf(series->random, sizeof(series->random));
    for (size_t i = 0; i < spool->finished.count; i++) {
        const struct spool_slot *slot = spool->finished.items[i];

        if (slot->state == FINISHED && slot->series.opened_s >= series->opened_s)
            series->opened_s = slot->series.opened_s + 1;
    }
}

static int compare_numbers(const void *a, const void *b)
{
    const struct spool_slot *first = *(struct spool_slot *const *)a;
    const struct spool_slot *second = *(struct spool_slot *const *)b;
    int order = compare_series(&first->series, &second->series);

    return order ? order : (first->number > second->number) - (first->number < second->number);
}

static void queue_leftovers(struct spool *spool)
{
    struct pointers *leftovers = &spool->finished;

    if (leftovers->count == 0)
        return;
    for (size_t i = 0; i < leftovers->count; i++) {
        struct spool_slot *slot = leftovers->items[i];
        if (slot->state == BEGUN)
            number_slot(spool, slot);
    }
    qsort(leftovers->items, leftovers->count, sizeof(void *), compare_numbers);
    /* Their numbers must be on disk before the broker sees them, or they could arrive twice. */
    spool_sync(spool);
}

bool spool_open(const char *folder, size_t limit, struct spool **out, struct err *err)
{
    struct spool *spool = *out = calloc(1, sizeof(*spool));

    if (!spool)
        return fail_memory(err);
    spool->limit = limit;
    spool->folder = spool->tables[0].fd = spool->tables[1].fd = -1;
    pthread_mutex_init(&spool->lock, NULL);
    spool->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!(spool->bell >= 0 || fail_errno(err, "cannot make an event's descriptor")) ||
        !lock_folder(spool, folder, err) || !open_table(spool, 0, err) ||
        !open_table(spool, 1, err)) {
        spool_close(out);
        return false;
    }
    begin_series(spool);
    queue_leftovers(spool);
    spool->is_open = true;
    return true;
}

void spool_close(struct spool **spool)
{
    struct spool *self = *spool;

    if (!self)
        return;
    size_t free_count = self->tables[0].free.count + self->tables[1].free.count;
    bool empty = self->is_open && free_count == self->finished.capacity;

    for (struct table *table = self->tables; table < self->tables + COUNT(formats); table++) {
        for (size_t i = 0; i < table->chunks.count; i++)
            munmap(table->chunks.items[i], CHUNK_SIZE);
        /* Give back the space that a burst claimed. */
        if (empty && table->chunks.count > 1 && ftruncate(table->fd, CHUNK_SIZE) != 0)
            log_line(LOG_DEBUG, "the spool keeps its size");
        fd_close(&table->fd);
        free(table->chunks.items);
        free(table->free.items);
    }
    fd_close(&self->folder);
    fd_close(&self->bell);
    free(self->finished.items);
    pthread_mutex_destroy(&self->lock);
    free(self);
    *spool = NULL;
}
