/* Masking named JSON fields, alone and within the filter. */
#include "tests/unit/check.h"

#define ZLIB_CONST
#include <zlib.h>

#include "injector/scrub/filter.h"

static const char *const names[] = { "token", "a/b" };

static void collect(void *out, struct slice bytes)
{
    assert_true(bytes.len > 0);
    buf_add(out, bytes);
}

static void add_with_double_quotes(const char *text, struct buf *out)
{
    for (; *text; text++)
        buf_add_byte(out, *text == '\'' ? '"' : (uint8_t)*text);
}

/* The spaces put each byte of the text at each place in a vector's block. */
static void check_at_every_offset(const struct kernels *kernels, struct slice in,
                                  struct slice expected)
{
    for (int spaces = 0; spaces <= 64; spaces++) {
        OWNED(buf_free) struct buf text = BUF(KIB), out = BUF(KIB);
        struct field_masker masker;

        buf_printf(&text, "%*s%.*s%64s", spaces, "", SLICE_ARG(in), "");
        field_masker_init(&masker, names, COUNT(names), collect, &out);
        masker.kernels = kernels;
        field_masker_feed(&masker, buf_slice(&text));
        assert_int_equal(out.len, text.len);
        assert_memory_equal(out.ptr + spaces, expected.ptr, expected.len);
    }
}

static void values_are_masked_wherever_the_text_is_split(void **state)
{
    static const struct {
        const char *in, *out; /* NULL: unchanged */
        uint32_t count;
    } cases[] = {
        { "{'token':'abc','x':'abc'}", "{'token':'***','x':'abc'}", 1 },
        { "[{'x':{'token' \r\n:\t 'a b'}},{'token':'c'}]",
          "[{'x':{'token' \r\n:\t '***'}},{'token':'*'}]", 2 },
        { "{'token':'a\\'\\u00e9\xC3\xA9\\\\','x':'y'}", "{'token':'*************','x':'y'}", 1 },
        { "{'\\u0074oke\\u006E':'a','a\\/b':'c'}", "{'\\u0074oke\\u006E':'*','a\\/b':'*'}", 2 },
        { "{'x\\\\':'\\'','token':'a'}", "{'x\\\\':'\\'','token':'*'}", 1 },
        { "{'token':['a', null,\n'b'],'x':['c']}", "{'token':['*', null,\n'*'],'x':['c']}", 2 },
        { "{'token':{'x':'a','token':'b'}}", "{'token':{'x':'a','token':'*'}}", 1 },
        { "{'token':[{'x':'a','token':'b'}]}", "{'token':[{'x':'a','token':'*'}]}", 1 },
        { "{'x':'cut\n{'token':'a'}\n", "{'x':'cut\n{'token':'*'}\n", 1 },
        { ": 5'\nevent: x\ndata: {'token':'a'}\n\n", ": 5'\nevent: x\ndata: {'token':'*'}\n\n", 1 },
        { "data: {'token'\r\ndata: :\r\ndata:'a'}\r\n\r\n",
          "data: {'token'\r\ndata: :\r\ndata:'*'}\r\n\r\n", 1 },
        { "{'x':'\\u\\'','token':'a'}", "{'x':'\\u\\'','token':'*'}", 1 },
        { "/**/f({'token':'a'})", "/**/f({'token':'*'})", 1 },
        { "{'token':null,'x':'a','token':12,'y':'b','token':'','token':'***'}", NULL, 0 },
        { "{'x':'token','y':['token','a']}", NULL, 0 },
        { "{'Token':'a','tokens':'a','toke':'a','\\ud83dtoken':'a','token\\u0000':'a'}", NULL, 0 },
        { "{'x':'{\\'token\\':\\'a\\'}'}", NULL, 0 },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        OWNED(buf_free) struct buf in = BUF(KIB), expected = BUF(KIB);

        add_with_double_quotes(cases[i].in, &in);
        add_with_double_quotes(cases[i].out ? cases[i].out : cases[i].in, &expected);
        check_at_every_offset(&portable_kernels, buf_slice(&in), buf_slice(&expected));
        check_at_every_offset(fastest_kernels(), buf_slice(&in), buf_slice(&expected));
        for (size_t piece_len = 1; piece_len <= in.len; piece_len++) {
            OWNED(buf_free) struct buf out = BUF(KIB);
            struct field_masker masker;

            field_masker_init(&masker, names, COUNT(names), collect, &out);
            for (size_t at = 0; at < in.len; at += piece_len) {
                field_masker_feed(&masker, slice_head(slice_skip(buf_slice(&in), at), piece_len));
                assert_int_equal(out.len, size_min(at + piece_len, in.len));
            }
            assert_slice(buf_slice(&out), buf_string(&expected));
            assert_int_equal(masker.mask_count, cases[i].count);
        }
    }
}

/* Through a filter that also scrubs "the-secret-value". */
static bool run_deflated(struct slice text, bool inspect, struct buf *out, uint32_t *count,
                         struct err *err)
{
    const struct slice value = S("the-secret-value");
    OWNED(needles_free) struct needles *needles = needles_make(&value, 1);
    OWNED(filter_free) struct filter filter = { 0 };
    const struct needles *set = needles;
    uint8_t coded[4 * KIB];
    uLongf len = sizeof(coded);

    assert_int_equal(compress2(coded, &len, text.ptr, text.len, 1), Z_OK);
    filter_init(&filter, &set, 1, collect, out);
    assert_true(inspect ? filter_inspect(&filter, CODING_DEFLATE, err)
                        : filter_decode(&filter, CODING_DEFLATE, err));
    filter_mask_fields(&filter, names, COUNT(names));

    bool ok = true;
    for (struct slice in = slice_make(coded, len); ok && (in.len || filter.has_more);)
        ok = filter_step(&filter, &in, false, err);
    ok = ok && filter_finish(&filter, err);
    *count = filter_mask_count(&filter);
    return ok;
}

static void a_decoded_body_is_masked_and_each_value_counts_once(void **state)
{
    OWNED(buf_free) struct buf text = BUF(MIB), out = BUF(MIB);
    const struct slice start = S("{\"token\":\"the-secret-value\",\"a/b\":\"");
    uint32_t count = 0;
    struct err err;

    (void)state;
    buf_add(&text, start);
    buf_printf(&text, "%0100000d\"}", 0);
    assert_succeeds(run_deflated(buf_slice(&text), false, &out, &count, &err));
    assert_int_equal(out.len, text.len);
    assert_slice(slice_head(buf_slice(&out), start.len),
                 "{\"token\":\"****************\",\"a/b\":\"");
    assert_int_equal(strspn(buf_string(&out) + start.len, "*"), 100000);
    assert_int_equal(count, 2);
}

static void a_body_that_passes_coded_is_cut_at_a_value(void **state)
{
    OWNED(buf_free) struct buf out = BUF(MIB);
    uint32_t count = 0;
    struct err err;

    (void)state;
    assert_refused(run_deflated(S("{\"token\":\"a\"}"), true, &out, &count, &err),
                   "a field that is to be masked");
    assert_int_equal(out.len, 0);
    assert_int_equal(count, 1);
    assert_succeeds(run_deflated(S("{\"token\":\"\"}"), true, &out, &count, &err));
    assert_int_equal(out.ptr[0] & 0x0F, Z_DEFLATED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_masked_wherever_the_text_is_split),
        cmocka_unit_test(a_decoded_body_is_masked_and_each_value_counts_once),
        cmocka_unit_test(a_body_that_passes_coded_is_cut_at_a_value),
    };
    return base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
}
