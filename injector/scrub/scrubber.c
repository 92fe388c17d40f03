#include "injector/scrub/scrubber.h"

#include "injector/scrub/escapes.h"

#define MIN_BOUND KIB
#define MAX_BOUND (128 * KIB)
/* How much longer than its value a form can be. Hex doubles it, and there is as much to spare for
 * the end of an escape that began earlier. */
#define PLAIN_EXPANSION 4
#define ESCAPED_EXPANSION ((size_t)2 * ESCAPE_MAX_LEN * ESCAPE_MAX_LEN)
/* More than this is taken in turns, which bounds every buffer. */
#define PIECE_MAX_LEN (256 * KIB)
/* Up to this, joining a piece to what is held is cheaper than passing the two on apart. */
#define SMALL_PIECE_LEN (4 * KIB)

static void raise_bound(struct scrubber *scrubber, size_t expansion)
{
    while (scrubber->bound < size_min(scrubber->search.longest_value * expansion, MAX_BOUND))
        scrubber->bound *= 2;
}

void scrubber_init(struct scrubber *scrubber, const struct needles *const *sets, size_t set_count,
                   void (*emit)(void *context, struct slice bytes), void *context)
{
    search_init(&scrubber->search, sets, set_count);
    scrubber->bound = MIN_BOUND;
    raise_bound(scrubber, PLAIN_EXPANSION);
    scrubber->held = scrubber->held_flags = scrubber->masked = BUF(SEARCH_TEXT_MAX_LEN);
    scrubber->mask_count = 0;
    scrubber->in_mask = scrubber->was_cut = false;
    scrubber->emit = emit;
    scrubber->context = context;
}

void scrubber_add_sets(struct scrubber *scrubber, const struct needles *const *sets,
                       size_t set_count)
{
    search_add_sets(&scrubber->search, sets, set_count);
    raise_bound(scrubber, PLAIN_EXPANSION);
}

void scrubber_free(struct scrubber *scrubber)
{
    search_free(&scrubber->search);
    buf_free(&scrubber->held);
    buf_free(&scrubber->held_flags);
    buf_free(&scrubber->masked);
}

/* Returns how many masks begin here. */
static uint32_t apply_marks(const uint8_t *flags, uint8_t *bytes, size_t len, bool *in_mask)
{
    uint32_t count = 0;

    for (size_t i = 0; i < len; i++) {
        count += flags[i] && !*in_mask;
        *in_mask = flags[i];
        if (flags[i])
            bytes[i] = SCRUB_MASK;
    }
    return count;
}

bool scrubber_clean(struct scrubber *scrubber, struct slice *text, struct arena *arena)
{
    const struct buf *flags = &scrubber->search.marks[0].flags;
    bool in_mask = false;

    if (text->len < scrubber->search.shortest)
        return true;
    if (!search_run(&scrubber->search, *text))
        return false;
    if (flags->len == 0)
        return true;

    char *copy = arena_string(arena, *text);
    if (!copy)
        return false;
    scrubber->mask_count += apply_marks(flags->ptr, (uint8_t *)copy, text->len, &in_mask);
    *text = slice_make(copy, text->len);
    return true;
}

/* Emits the first len bytes of text. What follows is searched too, for a value that begins in them.
 */
static bool release(struct scrubber *scrubber, struct slice text, size_t len)
{
    struct marks *marks = &scrubber->search.marks[0];

    if (len == 0)
        return true;
    if (!(scrubber->was_cut ? search_run_after_cut : search_run)(&scrubber->search, text))
        return false;
    scrubber->was_cut = len < text.len;
    for (size_t i = 0; i < size_min(scrubber->held_flags.len, text.len); i++)
        marks_add(marks, i, i + scrubber->held_flags.ptr[i]);
    if (!buf_ok(&marks->flags))
        return false;
    buf_clear(&scrubber->held_flags);
    if (marks->flags.len == 0) {
        scrubber->in_mask = false;
        scrubber->emit(scrubber->context, slice_head(text, len));
        return true;
    }

    buf_clear(&scrubber->masked);
    buf_add(&scrubber->masked, slice_head(text, len));
    buf_add(&scrubber->held_flags, slice_skip(buf_slice(&marks->flags), len));
    if (!buf_ok(&scrubber->masked) || !buf_ok(&scrubber->held_flags))
        return false;
    scrubber->mask_count +=
        apply_marks(marks->flags.ptr, scrubber->masked.ptr, len, &scrubber->in_mask);
    scrubber->emit(scrubber->context, buf_slice(&scrubber->masked));
    return true;
}

static size_t leading_run(const struct scrubber *scrubber, struct slice bytes)
{
    size_t len = 0;
    while (len < bytes.len && search_could_contain(&scrubber->search, bytes.ptr[len]))
        len++;
    return len;
}

/* Counts no further than it matters. */
static size_t trailing_run(const struct scrubber *scrubber, struct slice bytes)
{
    size_t len = 0, most = size_min(bytes.len, 2 * scrubber->bound);
    while (len < most && search_could_contain(&scrubber->search, bytes.ptr[bytes.len - 1 - len]))
        len++;
    return len;
}

/* Emits all of text but its trailing run, and sets *done to how much that was. A run that goes on
 * is let through a bound at a time, so that it is not searched again for every byte. */
static bool release_settled(struct scrubber *scrubber, struct slice text, size_t run, size_t *done)
{
    if (run >= 2 * scrubber->bound &&
        may_hold_escape(slice_skip(text, text.len - scrubber->bound))) {
        raise_bound(scrubber, ESCAPED_EXPANSION);
        run = trailing_run(scrubber, text);
    }
    if (run < 2 * scrubber->bound) {
        *done = text.len - run;
        return release(scrubber, slice_head(text, *done), *done);
    }
    *done = text.len - scrubber->bound;
    return release(scrubber, text, *done);
}

/* What is held is one run, so the new bytes alone say where the run now ends. */
static bool feed_after_held(struct scrubber *scrubber, struct slice bytes, bool last)
{
    size_t run = last ? 0 : trailing_run(scrubber, bytes), done = 0;

    if (!last && run == bytes.len)
        run += scrubber->held.len;
    buf_add(&scrubber->held, bytes);
    if (!buf_ok(&scrubber->held) ||
        !release_settled(scrubber, buf_slice(&scrubber->held), run, &done))
        return false;
    buf_consume(&scrubber->held, done);
    return true;
}

static bool feed_piece(struct scrubber *scrubber, struct slice bytes, bool last)
{
    size_t done = 0;

    if (scrubber->held.len > 0) {
        /* Joining only up to the first delimiter saves copying a large piece. */
        size_t run = leading_run(scrubber, slice_head(bytes, scrubber->bound));
        if (bytes.len <= SMALL_PIECE_LEN || run == scrubber->bound || run == bytes.len)
            return feed_after_held(scrubber, bytes, last);
        if (!feed_after_held(scrubber, slice_head(bytes, run + 1), false))
            return false;
        bytes = slice_skip(bytes, run + 1);
    }
    if (!release_settled(scrubber, bytes, last ? 0 : trailing_run(scrubber, bytes), &done))
        return false;
    buf_add(&scrubber->held, slice_skip(bytes, done));
    return buf_ok(&scrubber->held);
}

bool scrubber_feed(struct scrubber *scrubber, struct slice bytes, bool last)
{
    if (scrubber->search.set_count == 0) {
        if (bytes.len)
            scrubber->emit(scrubber->context, bytes);
        return true;
    }
    for (; bytes.len > PIECE_MAX_LEN; bytes = slice_skip(bytes, PIECE_MAX_LEN)) {
        if (!feed_piece(scrubber, slice_head(bytes, PIECE_MAX_LEN), false))
            return false;
    }
    return feed_piece(scrubber, bytes, last);
}
