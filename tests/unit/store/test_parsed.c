#include "tests/unit/check.h"

#include <stdio.h>

#include "store/parsed.h"

static json_t *get(struct parsed *parsed, const char *id, int version)
{
    char text[32];
    json_t *document = NULL;
    struct err err;

    snprintf(text, sizeof(text), "{\"version\":%04d}", 1000 + version);
    const struct parsed_row row = { slice_of(id), slice_of(text), slice_of(text) };
    assert_true(parsed_get(parsed, &row, &document, &err));
    assert_int_equal(json_integer_value(json_object_get(document, "version")), 1000 + version);
    return document;
}

static void a_row_is_parsed_once_and_only_one_version_is_kept(void **state)
{
    struct parsed parsed = PARSED_INIT;
    OWNED(json_release) json_t *steady = get(&parsed, "scp_steady", 0);
    size_t size_of_one = parsed.text_size;

    (void)state;
    for (int version = 0; version < 100; version++) {
        OWNED(json_release) json_t *edited = get(&parsed, "scp_edited", version);
        OWNED(json_release) json_t *again = get(&parsed, "scp_edited", version);

        assert_ptr_equal(again, edited);
        assert_int_equal(parsed.text_size, 2 * size_of_one);
    }
    /* As a reader sees it that began before the edits. */
    json_decref(get(&parsed, "scp_edited", 0));

    OWNED(json_release) json_t *still = get(&parsed, "scp_steady", 0);
    assert_ptr_equal(still, steady);
    parsed_free(&parsed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_is_parsed_once_and_only_one_version_is_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
