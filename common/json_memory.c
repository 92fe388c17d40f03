#include "common/json_memory.h"

#include <setjmp.h>
#include <sodium.h>
#include <stdalign.h>
#include <stdarg.h>
#include <stdlib.h>

#define BLOCK_MAX_SIZE (SIZE_MAX / 2)

/* jansson does not say how much it frees, so each block starts with its size. */
struct block {
    alignas(max_align_t) struct block *older; /* of the same parse */
    size_t size : sizeof(size_t) * 8 - 1;
    size_t is_unused : 1;
};

/* The parser is never told that an allocation failed. It is abandoned, by a jump, and all that it
 * took is released. So until it ends its blocks stay on a list, even those that it has freed. */
static _Thread_local struct {
    jmp_buf *escape; /* NULL outside the parser */
    struct block *blocks;
} parse;

static _Thread_local bool has_failed;

static void *allocate(size_t size)
{
    struct block *block = size <= BLOCK_MAX_SIZE ? malloc(sizeof(*block) + size) : NULL;

    if (!block && parse.escape)
        longjmp(*parse.escape, 1);
    if (!block) {
        has_failed = true;
        return NULL;
    }
    *block = (struct block){ .size = size & BLOCK_MAX_SIZE, .older = parse.blocks };
    if (parse.escape)
        parse.blocks = block;
    return block + 1;
}

static void free_json_block(struct block *block)
{
    sodium_memzero(block + 1, block->size);
    free(block);
}

static void release(void *memory)
{
    if (!memory)
        return;
    struct block *block = (struct block *)memory - 1;
    if (parse.escape)
        block->is_unused = true;
    else
        free_json_block(block);
}

void json_memory_init(void)
{
    json_set_alloc_funcs(allocate, release);
}

static void end_parse(bool is_abandoned)
{
    parse.escape = NULL;
    while (parse.blocks) {
        struct block *block = parse.blocks;

        parse.blocks = block->older;
        if (is_abandoned || block->is_unused)
            free_json_block(block);
    }
}

bool json_try_parse(struct slice text, size_t flags, json_t **out, json_error_t *fault,
                    struct err *err)
{
    jmp_buf escape;

    *out = NULL;
    if (setjmp(escape)) { /* NOLINT(cert-err52-cpp): the parser holds nothing but its blocks */
        end_parse(true);
        return fail_memory(err);
    }
    parse.escape = &escape;
    *out = json_loadb(text.len ? (const char *)text.ptr : "", text.len, flags, fault);
    end_parse(false);
    return true;
}

json_t *json_pack_whole(const char *format, ...)
{
    va_list arguments;

    has_failed = false;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    if (!has_failed)
        return value;
    json_decref(value);
    return NULL;
}
