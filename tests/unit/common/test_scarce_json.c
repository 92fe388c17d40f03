/* Reading and writing JSON while memory runs out. */
#include "tests/unit/check.h"

#include "tests/unit/scarcity.h"

/* jansson's buffer for a token grows at 15, 31 and 63 bytes, so each length puts another byte
 * there: a letter, a part of an escape, a closing quote, a digit. */
static void a_text_is_read_whole_or_not_at_all(void **state)
{
    static const char letters[] =
        "abcdefghijklmnopqrstuvwxyz0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ+-";

    (void)state;
    for (int len = 0; len < (int)sizeof(letters); len++) {
        OWNED(buf_free) struct buf text = BUF(KIB);

        buf_printf(&text, "[12345678901234567,{\"%.*s\":\"%.*s\\n\"},0,1,2,3,4,5,6,7,8]", len / 2,
                   letters, len, letters);
        FOR_EACH_FAILURE () {
            OWNED(json_release) json_t *value = NULL;
            OWNED(buf_free) struct buf again = BUF(KIB);
            struct err err;

            make_scarce();
            bool is_read = json_parse(buf_slice(&text), &value, &err);
            if (make_plenty()) {
                assert_refused(is_read, "out of memory");
                assert_null(value);
                continue;
            }
            json_write(value, &again);
            assert_slice(buf_slice(&again), buf_string(&text));
        }
        assert_true(scarcity.due > 10);
    }
}

static void a_value_is_written_whole_or_not_at_all(void **state)
{
    OWNED(json_release) json_t *value = json_from("{'a': [1, {'b': 'c'}], 'd': {'e': null}}");

    (void)state;
    FOR_EACH_FAILURE () {
        OWNED(buf_free) struct buf text = BUF(KIB);

        make_scarce();
        json_write(value, &text);
        if (!make_plenty() || buf_ok(&text))
            assert_slice(buf_slice(&text), "{\"a\":[1,{\"b\":\"c\"}],\"d\":{\"e\":null}}");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_text_is_read_whole_or_not_at_all),
        cmocka_unit_test(a_value_is_written_whole_or_not_at_all),
    };

    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
