/* Linked into copies of the daemons, and into nothing that is released. It stands before
 * AddressSanitizer's allocator, so that it sees the libraries' allocations too, and fails the one
 * that alloc_control.py asks for. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base.h"

#define FRAMES_MAX 64
#define OWN_FRAMES 3 /* backtrace, must_fail and malloc */
#define SLOTS (1U << 18)

/* A file that both sides map. alloc_control.py has the same layout. */
struct control {
    atomic_uint armed; /* the number of the attempt; 0 once an allocation has failed */
    /* How many allocations with one and the same stack are failed. 0: only the first below each
     * chain of Locum's own calls. */
    unsigned repeats;
    atomic_uint failures;
    char spared[128]; /* libraries whose allocations never fail */
    char owner[64];   /* of the last allocation that failed */
    char stack[4096];
    struct slot {
        uint64_t chain;
        unsigned attempt, seen, failed;
    } slots[SLOTS];
};

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
void *__interceptor_malloc(size_t size);
void *__interceptor_calloc(size_t count, size_t size);
void *__interceptor_realloc(void *memory, size_t size);
const char *__lsan_default_suppressions(void);
const char *__lsan_default_options(void);
const char *__asan_default_options(void);
json_t *__real_json_loadb(const char *text, size_t len, size_t flags, json_error_t *error);
json_t *__wrap_json_loadb(const char *text, size_t len, size_t flags, json_error_t *error);
extern const char __executable_start[], etext[];

static struct control *control;
static atomic_flag table_lock = ATOMIC_FLAG_INIT;
static _Thread_local bool is_judging;
static _Thread_local enum {
    NOT_PARSING,
    PARSE_BEGINS,
    PARSE_GOES_ON
} parsing;

/* The broker passes on to its injector only a few variables, those of sanitizers among them. */
__attribute__((constructor)) static void map_control(void)
{
    const char *folder = getenv("ALLOCSAN_OPTIONS");
    char path[PATH_MAX];
    void *frame;

    if (!folder)
        return;
    snprintf(path, sizeof(path), "%s/%s", folder, program_invocation_short_name);
    OWNED(fd_close) int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return;
    void *mapped = mmap(NULL, sizeof(*control), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED || lseek(fd, 0, SEEK_END) != sizeof(*control))
        abort();
    backtrace(&frame, 1); /* the first call loads the unwinder */
    control = mapped;
}

/* LeakSanitizer excuses the dynamic linker's blocks by malloc's caller, which is now this file. */
const char *__lsan_default_suppressions(void)
{
    return "leak:ld-linux";
}

const char *__lsan_default_options(void)
{
    return "print_suppressions=0";
}

/* A library that gives up calls abort(), which would leave no report. */
const char *__asan_default_options(void)
{
    return "handle_abort=1";
}

static bool is_ours(const char *address)
{
    return address >= __executable_start && address < etext;
}

static uint64_t chain_of(void *const *frames, int depth)
{
    uint64_t hash = 1;

    for (int i = 0; i < depth; i++) {
        if (control->repeats || is_ours(frames[i]))
            hash = (hash ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15U + (hash >> 29);
    }
    return hash | 1;
}

/* Whether this is the next allocation of its chain that has never been failed. Counting by chain
 * keeps the order of one thread's allocations apart from whatever the others do meanwhile. */
static struct slot *slot_if_due(uint64_t chain, unsigned attempt)
{
    size_t at = (chain >> 32) % SLOTS;

    while (control->slots[at].chain && control->slots[at].chain != chain)
        at = (at + 1) % SLOTS;
    struct slot *slot = &control->slots[at];
    if (slot->attempt != attempt)
        *slot = (struct slot){ .chain = chain, .attempt = attempt, .failed = slot->failed };
    return slot->seen++ == slot->failed && slot->failed < size_max(control->repeats, 1) ? slot
                                                                                        : NULL;
}

/* Such as "libcurl", from its file's name. */
static void name_library(const void *address, char *out, size_t size)
{
    Dl_info info;
    const char *name = dladdr(address, &info) ? basename(info.dli_fname) : "unknown";

    snprintf(out, size, "%.*s", (int)strcspn(name, "."), name);
}

/* Locum gives two libraries allocators of its own, so the nearest frames can be Locum's. */
static void name_owner(void *const *frames, int depth, char *out, size_t size)
{
    int at = 0;

    while (at < 2 && at + 1 < depth && is_ours(frames[at]))
        at++;
    name_library(frames[at], out, size);
    if (at > 0 && strcmp(out, "libnghttp2") != 0 && (at > 1 || strcmp(out, "libjansson") != 0))
        snprintf(out, size, "locum");
}

static void describe(void *const *frames, int depth)
{
    size_t len = 0;

    for (int i = 0; i < depth && len + 128 < sizeof(control->stack); i++) {
        Dl_info info;

        if (dladdr(frames[i], &info))
            len += (size_t)snprintf(control->stack + len, 128, "%.40s %tx %.60s\n",
                                    basename(info.dli_fname),
                                    (char *)frames[i] - (char *)info.dli_fbase - 1,
                                    info.dli_sname ? info.dli_sname : "");
    }
}

static bool judge(void *const *frames, int depth, unsigned attempt)
{
    struct slot *slot = slot_if_due(chain_of(frames, depth), attempt);
    char owner[sizeof(control->owner)];

    if (!slot)
        return false;
    name_owner(frames, depth, owner, sizeof(owner));
    if (strstr(control->spared, owner)) {
        slot->failed = UINT_MAX;
        return false;
    }
    if (!atomic_compare_exchange_strong(&control->armed, &attempt, 0))
        return false;
    slot->failed++;
    memcpy(control->owner, owner, sizeof(owner));
    describe(frames, depth);
    control->failures++;
    return true;
}

__attribute__((noinline)) static bool must_fail(void)
{
    unsigned attempt = control ? control->armed : 0;
    void *frames[FRAMES_MAX];

    if (!attempt || is_judging)
        return false;
    if (parsing == PARSE_GOES_ON && !control->repeats)
        return false;
    is_judging = true;
    int depth = backtrace(frames, FRAMES_MAX) - OWN_FRAMES;
    while (atomic_flag_test_and_set(&table_lock))
        usleep(1);
    bool fails = depth > 0 && judge(frames + OWN_FRAMES, depth, attempt);
    atomic_flag_clear(&table_lock);
    is_judging = false;
    /* A failure leaves the parser by a jump. */
    parsing = parsing == NOT_PARSING || fails ? NOT_PARSING : PARSE_GOES_ON;
    if (fails)
        errno = ENOMEM;
    return fails;
}

/* Most allocations are the parser's, all below one chain, and taking a stack for each is slow. */
json_t *__wrap_json_loadb(const char *text, size_t len, size_t flags, json_error_t *error)
{
    parsing = PARSE_BEGINS;
    json_t *value = __real_json_loadb(text, len, flags, error);
    parsing = NOT_PARSING;
    return value;
}

void *malloc(size_t size)
{
    return must_fail() ? NULL : __interceptor_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __interceptor_calloc(count, size);
}

void *realloc(void *memory, size_t size)
{
    return size && must_fail() ? NULL : __interceptor_realloc(memory, size);
}

/* AddressSanitizer's own versions of these two do not call malloc. */
char *strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = must_fail() ? NULL : __interceptor_malloc(size);

    return copy ? memcpy(copy, text, size) : NULL;
}

char *strndup(const char *text, size_t max)
{
    size_t len = strnlen(text, max);
    char *copy = must_fail() ? NULL : __interceptor_calloc(len + 1, 1);

    return copy ? memcpy(copy, text, len) : NULL;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
