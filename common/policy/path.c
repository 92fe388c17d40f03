#include "common/policy/path.h"

#include "common/encoding.h"

/* Servers that decode twice are common enough to allow for; a path nested deeper than this is
 * refused. */
#define MAX_DECODINGS 3

enum {
    STAR = 256,
    GLOBSTAR,
};

/* Glob matching: every position that the pattern could have reached is carried along, so the
 * time is bounded by the product of the lengths, whatever the wildcards. */

struct positions {
    uint16_t items[PATH_PATTERN_MAX_LEN + 1];
    size_t count;
};

struct matching {
    const struct glob *glob;
    bool lenient; /* any letter case, and `*` may be a whole empty segment */
};

static bool is_whole_segment(const struct glob *glob, size_t at)
{
    return at > 0 && glob->items[at - 1] == '/' &&
           (at + 1 == glob->count || glob->items[at + 1] == '/');
}

/* Positions are offered in rising order, so one that is not above the last is there already. */
static void add_position(struct positions *set, size_t at)
{
    if (set->count == 0 || set->items[set->count - 1] < at)
        set->items[set->count++] = (uint16_t)at;
}

/* Adds at, and what lies past a wildcard there that has matched enough. */
static void reach(const struct matching *matching, struct positions *set, size_t at, bool fed)
{
    const struct glob *glob = matching->glob;

    add_position(set, at);
    if (at < glob->count && glob->items[at] >= STAR &&
        (fed || matching->lenient || glob->items[at] == GLOBSTAR || !is_whole_segment(glob, at)))
        add_position(set, at + 1);
}

static void step(const struct matching *matching, const struct positions *from, uint8_t c,
                 struct positions *to)
{
    const struct glob *glob = matching->glob;

    to->count = 0;
    for (size_t i = 0; i < from->count && from->items[i] < glob->count; i++) {
        size_t at = from->items[i];
        uint16_t item = glob->items[at];

        if (item == GLOBSTAR || (item == STAR && c != '/'))
            reach(matching, to, at, true);
        else if (item == c ||
                 (matching->lenient && item < STAR && ascii_lower((uint8_t)item) == ascii_lower(c)))
            reach(matching, to, at + 1, false);
    }
}

/* The end, or a final slash and globstar, which also match the folder itself. */
static bool accepts(const struct glob *glob, const struct positions *set)
{
    for (size_t i = 0; i < set->count; i++) {
        size_t at = set->items[i];
        if (at == glob->count ||
            (at + 2 == glob->count && glob->items[at] == '/' && glob->items[at + 1] == GLOBSTAR))
            return true;
    }
    return false;
}

static bool glob_matches(const struct glob *glob, struct slice path, bool lenient, size_t *work)
{
    const struct matching matching = { glob, lenient };
    struct positions sets[2];
    size_t start = 0, now = 0, steps = 0;

    if (work && *work > PATH_MAX_WORK)
        return lenient;
    /* Most rules part from a path in their plain beginning, which needs no sets. */
    for (; start < path.len && start < glob->count && glob->items[start] < STAR; start++) {
        uint8_t item = (uint8_t)glob->items[start], c = path.ptr[start];
        if (item != c && !(lenient && ascii_lower(item) == ascii_lower(c)))
            return false;
    }

    sets[now].count = 0;
    reach(&matching, &sets[now], start, false);
    for (size_t i = start; i < path.len && sets[now].count > 0; i++, now = !now) {
        steps += sets[now].count;
        step(&matching, &sets[now], path.ptr[i], &sets[!now]);
    }
    if (work)
        *work += steps;
    return accepts(glob, &sets[now]);
}

bool path_matches_every(const struct path_pattern *pattern, const struct path_readings *path)
{
    if (!glob_matches(&pattern->raw, path->raw, false, path->work))
        return false;
    if (pattern->decoded.items == pattern->raw.items && path->decoded.ptr == path->raw.ptr)
        return true;
    return glob_matches(&pattern->decoded, path->decoded, false, path->work);
}

bool path_matches_any(const struct path_pattern *pattern, const struct path_readings *path)
{
    const struct glob *forms[] = { &pattern->raw, &pattern->decoded, &pattern->tidied };

    for (size_t form = 0; form < COUNT(forms); form++) {
        if (form > 0 && forms[form]->items == forms[form - 1]->items)
            continue;
        for (size_t i = 0; i < path->count; i++) {
            if (glob_matches(forms[form], path->all[i], true, path->work))
                return true;
        }
    }
    return false;
}

/* Readings. Each transformation is given room for as many bytes as it reads. */

typedef size_t transform_fn(struct slice in, uint8_t *out);

static size_t with_upper_escapes(struct slice in, uint8_t *out)
{
    memcpy(out, in.ptr, in.len);
    for (size_t i = 0; i < in.len; i++) {
        if (percent_escape_value(slice_skip(in, i)) >= 0) {
            out[i + 1] = ascii_upper(in.ptr[i + 1]);
            out[i + 2] = ascii_upper(in.ptr[i + 2]);
        }
    }
    return in.len;
}

/* Also as old servers read it: a backslash is a slash, and "%u002e" and overlong UTF-8 are
 * the ASCII characters that they spell. */
static size_t decode(struct slice in, bool makes_segments, uint8_t *out)
{
    size_t len = 0;

    while (in.len) {
        struct slice wide = in;
        int c = percent_escape_value(in);
        size_t used = c >= 0 ? 3 : 1;

        if (slice_take_prefix_nocase(&wide, S("%u00")) && wide.len >= 2 &&
            ascii_hex_value(wide.ptr[0]) >= 0 && ascii_hex_value(wide.ptr[1]) >= 0) {
            c = ascii_hex_value(wide.ptr[0]) * 16 + ascii_hex_value(wide.ptr[1]);
            used = 6;
        } else if (c < 0) {
            c = in.ptr[0];
        }
        if (!makes_segments && used > 1 && (c == '/' || c == '\\')) {
            c = '%';
            used = 1;
        }
        if (len > 0 && (out[len - 1] & 0xFE) == 0xC0 && (c & 0xC0) == 0x80)
            c = (out[--len] & 1) << 6 | (c & 0x3F);
        out[len++] = makes_segments && c == '\\' ? '/' : (uint8_t)c;
        in = slice_skip(in, used);
    }
    return len;
}

static size_t decoded(struct slice in, uint8_t *out)
{
    return decode(in, true, out);
}

/* For a server that splits the path first. */
static size_t decoded_by_segment(struct slice in, uint8_t *out)
{
    return decode(in, false, out);
}

/* Without parameters, and doubled or final slashes. */
static size_t tidied(struct slice in, uint8_t *out)
{
    size_t len = 0;

    while (in.len) {
        struct slice segment = slice_take_until(&in, '/');

        segment = slice_trim(slice_head(segment, slice_find(segment, ';')));
        if (segment.len == 0)
            continue;
        out[len++] = '/';
        memcpy(out + len, segment.ptr, segment.len);
        len += segment.len;
    }
    if (len == 0)
        out[len++] = '/';
    return len;
}

/* Tidied, for a server that stops at the first character that can end a path. */
static size_t cut_short(struct slice in, uint8_t *out)
{
    size_t len = 0;
    while (len < in.len && in.ptr[len] != 0 && !ascii_in(in.ptr[len], ";?#"))
        len++;
    return tidied(slice_head(in, len), out);
}

/* *out is in itself if nothing changed. */
static bool transform(transform_fn *function, struct slice in, struct arena *arena,
                      struct slice *out)
{
    uint8_t *room = arena_alloc(arena, in.len + 1, 1);
    if (!room)
        return false;
    *out = slice_make(room, function(in, room));
    if (slice_equal(*out, in))
        *out = in;
    return true;
}

/* The same in any letter case. Two segments that share a bit only cost a full match. */
static uint64_t segment_bit(struct slice segment)
{
    if (segment.len == 0)
        return 0;
    size_t first = ascii_lower(segment.ptr[0]), middle = ascii_lower(segment.ptr[segment.len / 2]);
    return UINT64_C(1) << (first * 7 + middle * 3 + segment.len) % 64;
}

static void add_reading(struct path_readings *readings, struct slice reading)
{
    for (size_t i = 0; i < readings->count; i++) {
        if (slice_equal(readings->all[i], reading))
            return;
    }
    readings->all[readings->count++] = reading;
    while (reading.len) {
        struct slice segment = slice_take_until(&reading, '/');

        readings->has_dot_segment |= slice_is(segment, ".") || slice_is(segment, "..");
        readings->lacking &= ~segment_bit(segment);
    }
}

static bool is_plain(struct slice path)
{
    for (size_t i = 0; i < path.len; i++) {
        uint8_t c = path.ptr[i];
        if (c == '%' || c == ';' || c == '\\' || c == '?' || c == '#' || c <= ' ' || c >= 0x7F ||
            (c == '/' && i > 0 && (path.ptr[i - 1] == '/' || i + 1 == path.len)))
            return false;
    }
    return true;
}

/* After each round of decoding: as it is, tidied, and cut short. */
static bool add_decodings(transform_fn *decoding, struct path_readings *out, struct err *err)
{
    struct slice level = out->raw, tidy, cut, next;

    for (size_t depth = 0; depth <= MAX_DECODINGS; depth++, level = next) {
        if (!transform(tidied, level, &out->arena, &tidy) ||
            !transform(cut_short, level, &out->arena, &cut) ||
            !transform(decoding, level, &out->arena, &next))
            return fail_memory(err);
        add_reading(out, level);
        add_reading(out, tidy);
        add_reading(out, cut);
        if (next.ptr == level.ptr)
            return true;
    }
    return fail(err, &ERR_SCOPE_DENIED, "the path is percent-encoded more than %d times over",
                MAX_DECODINGS);
}

static bool add_unusual_readings(struct path_readings *out, struct err *err)
{
    struct arena *arena = &out->arena;
    struct slice reading;

    /* For a server that drops parameters before it decodes. */
    if (!transform(tidied, out->raw, arena, &reading) ||
        !transform(decoded, reading, arena, &reading) ||
        !transform(tidied, reading, arena, &reading) ||
        !transform(decoded, out->raw, arena, &out->decoded))
        return fail_memory(err);
    add_reading(out, reading);
    return add_decodings(decoded, out, err) && add_decodings(decoded_by_segment, out, err);
}

_Static_assert(PATH_MAX_READINGS >= 2 * 3 * (MAX_DECODINGS + 1) + 1, "room for every reading");

bool path_readings_make(struct slice path, struct path_readings *out, struct err *err)
{
    out->raw = out->decoded = path.len ? path : S("/");
    out->count = 0;
    out->has_dot_segment = false;
    out->lacking = UINT64_MAX;
    out->arena = (struct arena){ 0 };
    out->work = NULL;

    if (is_plain(out->raw)) {
        add_reading(out, out->raw);
        return true;
    }
    if (!transform(with_upper_escapes, out->raw, &out->arena, &out->raw))
        return fail_memory(err);
    return add_unusual_readings(out, err);
}

void path_readings_free(struct path_readings *readings)
{
    arena_free(&readings->arena);
}

/* Patterns. */

static bool compile(struct slice text, struct arena *arena, struct glob *out)
{
    uint16_t *items = arena_alloc(arena, text.len, sizeof(*items));
    size_t count = 0;

    if (!items)
        return false;
    while (text.len) {
        if (slice_take_prefix(&text, S("**"))) {
            items[count++] = GLOBSTAR;
        } else {
            items[count++] = text.ptr[0] == '*' ? STAR : text.ptr[0];
            text = slice_skip(text, 1);
        }
    }
    *out = (struct glob){ items, count };
    return true;
}

/* Shares the items of same, where the text is the one that it was made from. */
static bool compile_unless_same(struct slice text, struct slice same_text, const struct glob *same,
                                struct arena *arena, struct glob *out)
{
    *out = *same;
    return text.ptr == same_text.ptr || compile(text, arena, out);
}

/* A path that matches has each of these as a segment of its own. */
static uint64_t whole_segments(struct slice text)
{
    uint64_t bits = 0;

    while (text.len) {
        struct slice segment = slice_take_until(&text, '/');
        if (!slice_has(segment, '*'))
            bits |= segment_bit(segment);
    }
    return bits;
}

static bool check_pattern(struct slice text, const struct path_readings *readings, struct err *err)
{
    if (slice_has(text, '?') || slice_has(text, '#')) {
        err_set(err, &ERR_INVALID, "'?' and '#' are reserved in a path");
        return fail_hint(err, "Rules do not see the query. Give the path alone.");
    }
    if (slice_contains(text, S("***"))) {
        err_set(err, &ERR_INVALID, "'***' is not a wildcard");
        return fail_hint(err, "Use '*' within a segment, or '**' across segments.");
    }
    if (slice_contains(readings->raw, S("%2A"))) {
        err_set(err, &ERR_INVALID, "'%%2A' would read as a wildcard once decoded");
        return fail_hint(err, "Use '*' in its place.");
    }
    if (readings->has_dot_segment) {
        err_set(err, &ERR_INVALID, "it can never match: paths with '.' or '..' are refused");
        return fail_hint(err, "Write the path that is meant.");
    }
    return true;
}

bool path_pattern_parse(struct slice text, struct arena *arena, struct path_pattern *out,
                        struct err *err)
{
    OWNED(buf_free) struct buf escaped = BUF(PATH_PATTERN_MAX_LEN);
    OWNED(path_readings_free) struct path_readings readings = { 0 };
    struct slice tidy;

    /* Clients escape what is outside ASCII, so the pattern must too. */
    percent_encode(text, "!\"#$%&'()*+,/:;<=>?@[]^`{|}", &escaped);
    if (!buf_ok(&escaped))
        return fail_buf(err, &escaped, &ERR_INVALID, "the path is longer than %d bytes",
                        PATH_PATTERN_MAX_LEN);
    if (!slice_starts(text, S("/")))
        return fail(err, &ERR_INVALID, "the path must start with '/'");
    if (!path_readings_make(buf_slice(&escaped), &readings, err)) {
        err->kind = err->kind == &ERR_SCOPE_DENIED ? &ERR_INVALID : err->kind;
        return false;
    }
    if (!check_pattern(text, &readings, err))
        return false;

    out->text = arena_string(arena, readings.raw);
    if (!out->text || !transform(tidied, readings.decoded, &readings.arena, &tidy) ||
        !compile(readings.raw, arena, &out->raw) ||
        !compile_unless_same(readings.decoded, readings.raw, &out->raw, arena, &out->decoded) ||
        !compile_unless_same(tidy, readings.decoded, &out->decoded, arena, &out->tidied))
        return fail_memory(err);
    out->segments =
        whole_segments(readings.raw) & whole_segments(readings.decoded) & whole_segments(tidy);
    return true;
}
