#include "injector/pipeline/redact.h"

#include "common/encoding.h"
#include "injector/scrub/scrubber.h"

#define OWN_STRING_MIN_LEN 12

static size_t match(const struct catalog *catalog, const struct grant *grant, struct slice text)
{
    size_t len = size_max(catalog_match_placeholder(catalog, text),
                          shape_match_own(text, OWN_STRING_MIN_LEN));

    for (size_t i = 0; grant && i < grant->secret_count; i++) {
        const struct secret *secret = grant->secrets[i]->secret;

        for (size_t part = 0; part < secret->part_count; part++) {
            if (secret->parts[part].placeholder[0] == '{')
                len = size_max(len, shape_match(secret->parts[part].placeholder, text));
        }
    }
    return len;
}

static bool has_shape_without_prefix(const struct grant *grant)
{
    for (size_t i = 0; grant && i < grant->secret_count; i++) {
        const struct secret *secret = grant->secrets[i]->secret;

        for (size_t part = 0; part < secret->part_count; part++) {
            if (secret->parts[part].placeholder[0] == '{')
                return true;
        }
    }
    return false;
}

/* Most texts are cleared by this alone. Each of Locum's own prefixes ends in '_'. */
static bool may_hold_placeholder(const struct catalog *catalog, const struct grant *grant,
                                 struct slice text)
{
    if (slice_has(text, '%') || slice_has(text, '_') || has_shape_without_prefix(grant))
        return true;
    while (text.len && catalog_match_placeholder(catalog, text) == 0)
        text = slice_skip(text, 1);
    return text.len > 0;
}

bool redact(const struct catalog *catalog, const struct grant *grant, struct slice *text,
            struct arena *arena)
{
    OWNED(buf_free) struct buf decoded = BUF(text->len);
    struct slice raw = *text, plain = raw;
    char *masked = NULL;
    size_t to_mask = 0;

    if (raw.len < OWN_STRING_MIN_LEN || !may_hold_placeholder(catalog, grant, raw))
        return true;
    if (slice_has(raw, '%')) {
        percent_decode(raw, &decoded);
        plain = buf_slice(&decoded);
    }
    for (size_t at = 0, span = 0; buf_ok(&decoded) && plain.len; at += span) {
        span = percent_escape_value(slice_skip(raw, at)) >= 0 ? 3 : 1;
        to_mask = size_max(to_mask, match(catalog, grant, plain));
        plain = slice_skip(plain, 1);
        if (to_mask == 0)
            continue;
        if (!masked && !(masked = arena_string(arena, raw)))
            return false;
        memset(masked + at, SCRUB_MASK, span);
        to_mask--;
    }
    if (masked)
        *text = slice_make(masked, raw.len);
    return buf_ok(&decoded);
}
