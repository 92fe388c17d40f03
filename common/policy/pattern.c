#include "common/policy/pattern.h"

/* On a mismatch it is enough to let the latest '*' take one more byte. */
static bool matches(struct slice pattern, struct slice text, bool any_case, size_t *work)
{
    size_t at = 0, after_star = 0, star_end = 0;

    for (size_t i = 0; i < text.len; ++*work) {
        uint8_t want = at < pattern.len ? pattern.ptr[at] : 0, c = text.ptr[i];

        if (want == '*') {
            after_star = ++at;
            star_end = i;
        } else if (want && (any_case ? ascii_lower(want) == ascii_lower(c) : want == c)) {
            at++;
            i++;
        } else if (after_star) {
            at = after_star;
            i = ++star_end;
        } else {
            return false;
        }
    }
    while (at < pattern.len && pattern.ptr[at] == '*')
        at++;
    return at == pattern.len;
}

bool pattern_matches(struct slice pattern, struct slice text, bool any_case)
{
    size_t work = 0;

    return matches(pattern, text, any_case, &work);
}

bool pattern_list_matches(struct slice patterns, struct slice text, bool any_case, size_t *work)
{
    *work += patterns.len;
    while (patterns.len) {
        if (matches(slice_take_until(&patterns, ','), text, any_case, work))
            return true;
    }
    return false;
}
