#include "injector/scrub/field_masker.h"

#include "common/encoding.h"
#include "injector/scrub/scrubber.h"

#define MASK_PIECE_LEN (4 * KIB)

_Static_assert(SECRET_MAX_MASK_FIELDS < 64, "each name needs a bit of candidates");

void field_masker_init(struct field_masker *masker, const char *const *names, size_t name_count,
                       void (*emit)(void *context, struct slice bytes), void *context)
{
    *masker = (struct field_masker){
        .names = names,
        .name_count = name_count,
        .kernels = fastest_kernels(),
        .emit = emit,
        .context = context,
    };
    ascii_set_add(&masker->initials, '\\');
    for (size_t i = 0; i < name_count; i++)
        ascii_set_add(&masker->initials, (uint8_t)names[i][0]);
}

static void open_string(struct field_masker *masker, enum masker_state state)
{
    masker->state = state;
    masker->candidates = state == MASKER_IN_STRING ? (UINT64_C(1) << masker->name_count) - 1 : 0;
    masker->string_len = masker->escape_len = 0;
    masker->line_prefix = S("");
    masker->value_is_counted = false;
}

/* The candidates that go on with c; or if that is 0, those that end here. */
static uint64_t candidates_with(const struct field_masker *masker, uint8_t c)
{
    uint64_t kept = 0;

    for (uint64_t rest = masker->candidates; rest; rest &= rest - 1) {
        int i = __builtin_ctzll(rest);
        if ((uint8_t)masker->names[i][masker->string_len] == c)
            kept |= UINT64_C(1) << i;
    }
    return kept;
}

static void add_to_string(struct field_masker *masker, uint8_t c)
{
    masker->candidates = c ? candidates_with(masker, c) : 0;
    masker->string_len++;
}

static bool string_is_name(const struct field_masker *masker)
{
    return candidates_with(masker, 0) != 0;
}

static void add_to_escape(struct field_masker *masker, uint8_t c)
{
    uint8_t decoded[4];
    size_t len = 0;

    /* A backslash breaks off a \u, and starts an escape of its own. */
    if (c == '\\' && masker->escape_len > 1)
        masker->candidates = masker->escape_len = 0;
    masker->escape[masker->escape_len++] = c;
    if (masker->escape_len < 2 ||
        (masker->escape[1] == 'u' && masker->escape_len < sizeof(masker->escape)))
        return;
    if (json_escape_decode(slice_make(masker->escape, masker->escape_len), decoded, &len) &&
        len == 1)
        add_to_string(masker, decoded[0]);
    else
        masker->candidates = 0;
    masker->escape_len = 0;
}

/* False if c is not part of the string, which has then ended. */
static bool continues_string(struct field_masker *masker, uint8_t c)
{
    if (ends_line(c) || (c == '"' && masker->escape_len != 1))
        return false;
    if (c == '\\' || masker->escape_len)
        add_to_escape(masker, c);
    else
        add_to_string(masker, c);
    return true;
}

/* An event's JSON may go on in a further line, which starts with "data:". */
static bool is_space(struct field_masker *masker, uint8_t c)
{
    if (slice_take_prefix(&masker->line_prefix, slice_make(&c, 1)))
        return true;
    masker->line_prefix = ends_line(c) ? S("data:") : S("");
    return c == ' ' || c == '\t' || ends_line(c);
}

/* Between a name and the end of its value. */
static void approach_value(struct field_masker *masker, uint8_t c)
{
    enum masker_state state = masker->state;

    if (is_space(masker, c))
        return;
    if (c == '"')
        open_string(masker, state == MASKER_AFTER_COLON ? MASKER_IN_VALUE
                            : state == MASKER_IN_LIST   ? MASKER_IN_ITEM
                                                        : MASKER_IN_STRING);
    else if (state == MASKER_AFTER_NAME)
        masker->state = c == ':' ? MASKER_AFTER_COLON : MASKER_OUTSIDE;
    else if (state == MASKER_AFTER_COLON)
        masker->state = c == '[' ? MASKER_IN_LIST : MASKER_OUTSIDE;
    else if (ascii_in(c, "]{"))
        masker->state = MASKER_OUTSIDE;
}

/* True if c is to be masked. */
static bool step(struct field_masker *masker, uint8_t c)
{
    switch (masker->state) {
    case MASKER_OUTSIDE:
        if (c == '"')
            open_string(masker, MASKER_IN_STRING);
        return false;
    case MASKER_IN_STRING:
        if (!continues_string(masker, c))
            masker->state = c == '"' && string_is_name(masker) ? MASKER_AFTER_NAME : MASKER_OUTSIDE;
        return false;
    case MASKER_IN_VALUE:
    case MASKER_IN_ITEM:
        if (continues_string(masker, c))
            return true;
        masker->state =
            c == '"' && masker->state == MASKER_IN_ITEM ? MASKER_IN_LIST : MASKER_OUTSIDE;
        return false;
    default:
        approach_value(masker, c);
        return false;
    }
}

static void emit_run(const struct field_masker *masker, struct slice run, bool is_masked)
{
    uint8_t mask[MASK_PIECE_LEN];

    if (!is_masked) {
        if (run.len)
            masker->emit(masker->context, run);
        return;
    }
    memset(mask, SCRUB_MASK, size_min(run.len, sizeof(mask)));
    for (; run.len; run = slice_skip(run, sizeof(mask)))
        masker->emit(masker->context, slice_make(mask, size_min(run.len, sizeof(mask))));
}

static bool is_in_ordinary_text(const struct field_masker *masker)
{
    return masker->state == MASKER_OUTSIDE ||
           (masker->state == MASKER_IN_STRING && !masker->candidates && !masker->escape_len);
}

/* Does what step() would for the bulk of a text: strings that are no name, and what lies between
 * them. Returns how much that was. */
static size_t skip_ordinary(struct field_masker *masker, struct slice bytes)
{
    bool in_string = masker->state == MASKER_IN_STRING;
    size_t len = masker->kernels->find_in_json(bytes, &masker->initials, &in_string);

    open_string(masker, in_string ? MASKER_IN_STRING : MASKER_OUTSIDE);
    masker->candidates = 0;
    return len;
}

void field_masker_feed(struct field_masker *masker, struct slice bytes)
{
    size_t start = 0;
    bool in_mask = false;

    for (size_t i = 0; i < bytes.len; i++) {
        if (!in_mask && is_in_ordinary_text(masker))
            i += skip_ordinary(masker, slice_skip(bytes, i));
        if (i == bytes.len)
            break;
        bool masks = step(masker, bytes.ptr[i]);

        if (masks && bytes.ptr[i] != SCRUB_MASK && !masker->value_is_counted) {
            masker->value_is_counted = true;
            masker->mask_count += masker->mask_count < INT32_MAX;
        }
        if (masks != in_mask) {
            emit_run(masker, slice_make(bytes.ptr + start, i - start), in_mask);
            start = i;
            in_mask = masks;
        }
    }
    emit_run(masker, slice_skip(bytes, start), in_mask);
}
