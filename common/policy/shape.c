#include "common/policy/shape.h"

#include <sodium.h>

#include "common/id.h"

#define MIN_RANDOM_BITS 128

#define DIGITS "0123456789"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"

static const struct alphabet {
    const char *name, *characters;
    size_t centibits; /* of one character, rounded down */
} alphabets[] = {
    { "digit", DIGITS, 332 },
    { "hex", DIGITS "abcdef", 400 },
    { "upper", DIGITS UPPER, 516 },
    { "alnum", DIGITS UPPER LOWER, 595 },
    { "urlsafe", DIGITS UPPER LOWER "-_", 600 },
};

/* Fixed text, then count random characters. */
struct piece {
    struct slice fixed;
    const struct alphabet *alphabet;
    size_t count;
};

static bool take_piece(struct slice *shape, struct piece *out)
{
    bool has_random = slice_has(*shape, '{'), closed = slice_has(*shape, '}');
    uint64_t count = 0;

    *out = (struct piece){ .fixed = slice_take_until(shape, '{'), .alphabet = &alphabets[0] };
    if (!has_random)
        return out->fixed.len > 0;

    struct slice inside = slice_take_until(shape, '}'), name = slice_take_until(&inside, ':');
    for (size_t i = 0; closed && i < COUNT(alphabets); i++) {
        if (slice_is(name, alphabets[i].name) &&
            slice_to_u64(inside, PLACEHOLDER_MAX_LEN, &count)) {
            out->alphabet = &alphabets[i];
            out->count = count;
            return true;
        }
    }
    return false;
}

/* Characters that every slot carries unchanged. */
static bool is_safe_text(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        if (!ascii_is_alnum(text.ptr[i]) && !ascii_in(text.ptr[i], "-_.:"))
            return false;
    }
    return true;
}

bool shape_check(const char *shape, struct err *err)
{
    struct slice rest = slice_of(shape);
    size_t len = 0, centibits = 0;

    while (rest.len) {
        struct piece piece;

        if (!take_piece(&rest, &piece) || !is_safe_text(piece.fixed)) {
            err_set(err, &ERR_INVALID, "the placeholder's shape is malformed");
            return fail_hint(err,
                             "Write it like 'sk_{alnum:32}': letters, digits and '-_.:' around "
                             "runs of digit, hex, upper, alnum or urlsafe.");
        }
        len += piece.fixed.len + piece.count;
        centibits += piece.count * piece.alphabet->centibits;
    }
    if (len > PLACEHOLDER_MAX_LEN)
        return fail(err, &ERR_INVALID, "a placeholder is at most %d bytes", PLACEHOLDER_MAX_LEN);
    if (centibits / 100 < MIN_RANDOM_BITS) {
        err_set(err, &ERR_INVALID, "the placeholder's shape has %zu random bits, and needs %d",
                centibits / 100, MIN_RANDOM_BITS);
        return fail_hint(err, "Lengthen its random part: {alnum:22} or {hex:32} is enough.");
    }
    return true;
}

void shape_generate(const char *shape, struct buf *out)
{
    struct slice rest = slice_of(shape);
    uint8_t random[PLACEHOLDER_MAX_LEN];
    size_t left = 0;
    struct piece piece;

    while (take_piece(&rest, &piece)) {
        struct slice characters = slice_of(piece.alphabet->characters);

        buf_add(out, piece.fixed);
        while (piece.count > 0) {
            if (left == 0)
                randombytes_buf(random, left = sizeof(random));
            /* Drawing again past the alphabet's end keeps its characters equally likely. */
            size_t index = random[--left] % 64;
            if (index < characters.len) {
                buf_add_byte(out, characters.ptr[index]);
                piece.count--;
            }
        }
    }
    sodium_memzero(random, sizeof(random));
}

size_t shape_match(const char *shape, struct slice text)
{
    struct slice rest = slice_of(shape), unread = text;
    struct piece piece;

    while (take_piece(&rest, &piece)) {
        const char *characters = piece.alphabet->characters;

        if (!slice_take_prefix_nocase(&unread, piece.fixed) || unread.len < piece.count)
            return 0;
        for (size_t i = 0; i < piece.count; i++) {
            uint8_t c = unread.ptr[i];
            if (!ascii_in(ascii_upper(c), characters) && !ascii_in(ascii_lower(c), characters))
                return 0;
        }
        unread = slice_skip(unread, piece.count);
    }
    return text.len - unread.len;
}

struct slice shape_prefix(const char *shape)
{
    struct slice rest = slice_of(shape);
    return slice_take_until(&rest, '{');
}

static bool has_own_prefix(struct slice text)
{
    static const char *const shapes[] = { TOKEN_PREFIX, IDENTITY_KEY_SHAPE, SESSION_KEY_SHAPE,
                                          RENEWAL_KEY_SHAPE, DEFAULT_PLACEHOLDER_SHAPE };

    if (text.len < OWN_PREFIX_LEN || text.ptr[OWN_PREFIX_LEN - 1] != '_')
        return false;
    for (size_t i = 0; i < COUNT(shapes); i++) {
        if (slice_equal_nocase(slice_head(text, OWN_PREFIX_LEN),
                               slice_make(shapes[i], OWN_PREFIX_LEN)))
            return true;
    }
    return false;
}

size_t shape_match_own(struct slice text, size_t min_len)
{
    size_t len = OWN_PREFIX_LEN;

    if (!has_own_prefix(text))
        return 0;
    while (len < text.len && ascii_is_alnum(text.ptr[len]) &&
           !has_own_prefix(slice_skip(text, len)))
        len++;
    return len >= min_len ? len : 0;
}
