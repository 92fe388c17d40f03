/* Credentials pasted into free text. */
#include "tests/unit/common/scratch.h"

#include "broker/presets.h"
#include "broker/redact.h"
#include "common/id.h"
#include "common/policy/shape.h"

static struct err err;

/* Alone, between other text, and twice in a row. */
static void assert_masked(const char *shape)
{
    OWNED(buf_free) struct buf text = BUF(4 * KIB);
    OWNED(buf_free) struct buf string = BUF(KIB);

    shape_generate(shape, &string);
    struct slice random = slice_skip(buf_slice(&string), shape_prefix(shape).len);
    buf_printf(&text, "x%.*s%.*s, see/%.*s", SLICE_ARG(buf_slice(&string)),
               SLICE_ARG(buf_slice(&string)), SLICE_ARG(buf_slice(&string)));
    assert_refused(redact_refuse("it", buf_slice(&text), &err), "looks like a token");

    redact(text.ptr, text.len);
    for (size_t at = 0; at + 6 <= random.len; at++)
        assert_false(slice_contains(buf_slice(&text), slice_head(slice_skip(random, at), 6)));
    assert_true(slice_contains(buf_slice(&text), S("*, see/")));
}

static void every_known_shape_is_masked(void **state)
{
    (void)state;
    assert_true(base_init());
    assert_succeeds(presets_load(&err));
    assert_masked(TOKEN_SHAPE);
    assert_masked(TOKEN_PREFIX "{alnum:30}");
    assert_masked(IDENTITY_KEY_SHAPE);
    assert_masked(SESSION_KEY_SHAPE);
    assert_masked(DEFAULT_PLACEHOLDER_SHAPE);
    assert_non_null(presets_shapes()[0]);
    for (const char *const *shape = presets_shapes(); *shape; shape++)
        assert_masked(*shape);
    presets_unload();
}

static void other_text_is_kept(void **state)
{
    OWNED(json_release)
    json_t *text = redact_to_json(S("lcm_short tok_0123456789abcdefghjk é\xff"));

    (void)state;
    assert_string_equal(json_string_value(text), "lcm_short tok_0123456789abcdefghjk é?");
    assert_succeeds(redact_refuse("it", json_slice(text), &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_known_shape_is_masked),
        cmocka_unit_test(other_text_is_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
