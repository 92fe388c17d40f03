#include "broker/placeholders.h"

#include "common/policy/shape.h"
#include "store/catalog.h"
#include "store/grant.h"

/* 128 random bits, at 6 to a character. */
#define SHORTEST_PLACEHOLDER 22

/* Spares ordinary text a transaction. */
static bool has_long_word(struct slice text)
{
    size_t run = 0;

    for (size_t i = 0; i < text.len && run < SHORTEST_PLACEHOLDER; i++)
        run = ascii_is_alnum(text.ptr[i]) || ascii_in(text.ptr[i], "-_.:") ? run + 1 : 0;
    return run == SHORTEST_PLACEHOLDER;
}

static bool mask_shape(struct store_txn *txn, const char *shape, char *text, struct err *err)
{
    size_t prefix_len = shape_prefix(shape).len, text_len = strlen(text);

    for (size_t at = 0; at < text_len; at++) {
        size_t len = shape_match(shape, slice_make(text + at, text_len - at));
        bool issued = false;

        if (len > 0 && !store_token_string_exists(txn, slice_make(text + at, len), &issued, err))
            return false;
        if (issued)
            memset(text + at + prefix_len, '*', len - prefix_len);
    }
    return true;
}

bool placeholders_mask_in(struct store_txn *txn, char *text, struct err *err)
{
    OWNED(json_release) json_t *shapes = NULL;
    json_t *value = NULL;
    const char *shape = NULL;

    if (!has_long_word(slice_of(text)))
        return true;
    if (!store_placeholder_shapes(txn, &shapes, err))
        return false;
    json_object_foreach (shapes, shape, value) {
        if (!mask_shape(txn, shape, text, err))
            return false;
    }
    return true;
}

bool placeholders_mask(struct store *store, char *text, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;

    return !has_long_word(slice_of(text)) ||
           (store_read(store, &txn, err) && placeholders_mask_in(txn, text, err));
}
