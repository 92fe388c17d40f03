#include "injector/scrub/search.h"

#include "injector/scrub/escapes.h"

/* One step through escaped text: an escape, or a stretch with none. */
struct piece {
    size_t span;
    struct slice decoded;
    bool is_escape;
    uint8_t room[4];
};

static void allow_for(struct search *search, const struct needles *const *sets, size_t set_count)
{
    for (size_t i = 0; i < set_count; i++) {
        search->shortest = size_min(search->shortest, needles_shortest(sets[i]));
        search->longest_value = size_max(search->longest_value, needles_longest_value(sets[i]));
        if (needles_alphabet(sets[i]) > search->alphabet)
            search->alphabet = needles_alphabet(sets[i]);
    }
}

void search_init(struct search *search, const struct needles *const *sets, size_t set_count)
{
    *search = (struct search){
        .sets = sets,
        .set_count = set_count,
        .shortest = SIZE_MAX,
        .alphabets = alphabet_table(),
    };
    allow_for(search, sets, set_count);
    for (size_t i = 0; i < COUNT(search->marks); i++)
        search->marks[i].flags = BUF(SEARCH_TEXT_MAX_LEN);
    for (size_t i = 0; i < COUNT(search->decoded); i++)
        search->decoded[i] = BUF(SEARCH_TEXT_MAX_LEN);
}

void search_add_sets(struct search *search, const struct needles *const *sets, size_t set_count)
{
    search->added = sets;
    search->added_count = set_count;
    allow_for(search, sets, set_count);
}

void search_free(struct search *search)
{
    for (size_t i = 0; i < COUNT(search->marks); i++)
        buf_free(&search->marks[i].flags);
    for (size_t i = 0; i < COUNT(search->decoded); i++)
        buf_free(&search->decoded[i]);
}

static void read_piece(const struct search *search, const struct escaping *escaping,
                       struct slice text, struct piece *out)
{
    size_t len = 0;

    out->span = text.ptr[0] == escaping->introducer ? escaping->decode(text, out->room, &len) : 0;
    out->is_escape = out->span > 0;
    if (!out->is_escape) {
        out->span = 1 + slice_find(slice_skip(text, 1), escaping->introducer);
        out->decoded = slice_head(text, out->span);
        return;
    }
    /* No value here has a line end, so an escaped one can only be wrapping long base64. */
    if (search->alphabets[out->room[0]] == ALPHABET_ANY && search->alphabet != ALPHABET_ANY)
        len = 0;
    out->decoded = slice_make(out->room, len);
}

/* Whether text starts with an escape that could lie inside a value. Most do not, as with \". */
static bool starts_with_telling_escape(const struct search *search, const struct escaping *escaping,
                                       struct slice text)
{
    uint8_t room[4];
    size_t len = 0;

    return escaping->decode(text, room, &len) > 0 &&
           (search_could_contain(search, room[0]) || search->alphabets[room[0]] == ALPHABET_ANY);
}

static void decode_run(struct search *search, const struct escaping *escaping, struct slice run,
                       struct buf *out)
{
    struct piece piece;

    for (out->len = 0; run.len; run = slice_skip(run, piece.span)) {
        read_piece(search, escaping, run, &piece);
        buf_add(out, piece.decoded);
    }
}

/* Marks the bytes of run, which lies at `at` in its text, whose decoding is marked in inner. */
static void carry_marks_out(const struct search *search, const struct escaping *escaping,
                            struct slice run, size_t at, const struct marks *inner,
                            struct marks *outer)
{
    const uint8_t *flags = inner->flags.ptr;
    struct piece piece;

    for (; run.len; run = slice_skip(run, piece.span), at += piece.span) {
        read_piece(search, escaping, run, &piece);
        for (size_t i = 0; i < piece.decoded.len; i++) {
            if (*flags++)
                marks_add(outer, piece.is_escape ? at : at + i,
                          piece.is_escape ? at + piece.span : at + i + 1);
        }
    }
}

/* NOLINTBEGIN(misc-no-recursion): SEARCH_DEPTH bounds it */

static void mark_layer(struct search *search, struct slice text, size_t depth, bool after_cut);

/* Marks what lies under one kind of escape in text, from start on. */
static void mark_run(struct search *search, const struct escaping *escaping, struct slice text,
                     size_t start, size_t depth, bool after_cut)
{
    struct slice run = slice_skip(text, start);

    if (run.len < search->shortest)
        return;
    decode_run(search, escaping, run, &search->decoded[depth]);
    if (!buf_ok(&search->decoded[depth]))
        return;
    mark_layer(search, buf_slice(&search->decoded[depth]), depth + 1, after_cut);
    if (search->marks[depth + 1].flags.len)
        carry_marks_out(search, escaping, run, start, &search->marks[depth + 1],
                        &search->marks[depth]);
}

/* Each kind of escape is undone alone, as the encoder that wrote it would be: undoing all at once
 * would misread a value that itself looks like an escape. */
static void mark_layer(struct search *search, struct slice text, size_t depth, bool after_cut)
{
    marks_reset(&search->marks[depth], text.len);
    if (text.len < search->shortest)
        return;
    for (size_t i = 0; i < search->set_count; i++)
        needles_mark(search->sets[i], text, &search->marks[depth]);
    for (size_t i = 0; i < search->added_count; i++)
        needles_mark(search->added[i], text, &search->marks[depth]);

    for (size_t kind = 0; depth < SEARCH_DEPTH && kind < COUNT(escapings); kind++) {
        const struct escaping *escaping = &escapings[kind];
        size_t at = 0;

        while ((at += slice_find(slice_skip(text, at), escaping->introducer)) < text.len) {
            size_t start = at++;
            if (!starts_with_telling_escape(search, escaping, slice_skip(text, start)))
                continue;
            while (start > 0 && search_could_contain(search, text.ptr[start - 1]))
                start--;
            while (at < text.len && search_could_contain(search, text.ptr[at]))
                at++;
            struct slice to_run_end = slice_head(text, at);
            bool is_cut = after_cut && start == 0;

            mark_run(search, escaping, to_run_end, start, depth, is_cut);
            /* The first backslash may be the second of a pair. */
            if (is_cut && escaping->introducer == '\\')
                mark_run(search, escaping, to_run_end, slice_find(text, '\\') + 1, depth, true);
        }
    }
}

/* NOLINTEND(misc-no-recursion) */

static bool mark_all(struct search *search, struct slice text, bool after_cut)
{
    bool ok = true;

    mark_layer(search, text, 0, after_cut);
    for (size_t i = 0; i < COUNT(search->marks); i++)
        ok &= buf_ok(&search->marks[i].flags);
    for (size_t i = 0; i < COUNT(search->decoded); i++)
        ok &= buf_ok(&search->decoded[i]);
    return ok;
}

bool search_run(struct search *search, struct slice text)
{
    return mark_all(search, text, false);
}

bool search_run_after_cut(struct search *search, struct slice text)
{
    return mark_all(search, text, true);
}
