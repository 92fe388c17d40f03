/* A push's commands, plain and in gzip. However the body is cut into pieces, what is read from its
 * start is what the whole of it says; and each ref that is reported was in it. */
#include "tests/fuzz/fuzz.h"

#include "common/policy/summary.h"
#include "injector/pipeline/push_head.h"

static bool read_in_steps(struct slice body, size_t step, bool is_gzip, struct push_head **out)
{
    struct field coding = { .name = S("Content-Encoding"),
                            .value = S("gzip"),
                            .kind = FIELD_CONTENT_ENCODING };
    struct head request = { .fields = { &coding, is_gzip, 1 } };
    struct err err;

    REQUIRE(push_head_make(&request, out, &err));
    for (size_t len = step; !(*out)->is_read; len += step) {
        if (!push_head_read(*out, slice_head(body, len), len > body.len, &err))
            return false;
    }
    return true;
}

static void check_push(struct slice body, const struct git_push *push)
{
    OWNED(buf_free) struct buf report = BUF(16 * MIB), summary = BUF(SUMMARY_MAX_LEN);
    struct content content = { .method = S("POST"), .path = S("/git-receive-pack"), .body = body };
    size_t count = 0, scanned = 0;

    for (struct slice refs = buf_slice(&push->refs); refs.len; count++) {
        struct slice ref = slice_take_until(&refs, '\n');
        REQUIRE(slice_starts(ref, S("refs/")) && slice_contains(body, ref));
    }
    REQUIRE(count == push->count);
    REQUIRE(content_summarize(&content, false, &summary) == (count > 0) && buf_ok(&summary));

    git_write_rejection(push, S("no"), S("why\n"), &report);
    REQUIRE(!git_push_head_has_ended(buf_slice(&report), &scanned) && scanned == report.len);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice body = slice_head(fuzz_input(data, size), 64 * KIB);
    size_t step = take_byte(&body) + (size_t)1;
    OWNED(push_head_free) struct push_head *plain = NULL, *coded = NULL;
    OWNED(git_push_free) struct git_push whole = { 0 };
    struct err err;

    bool is_readable = git_push_parse(body, &whole, &err);
    REQUIRE(read_in_steps(body, step, false, &plain) == is_readable);
    if (is_readable) {
        REQUIRE(slice_equal(buf_slice(&whole.commands), buf_slice(&plain->push.commands)));
        REQUIRE(slice_equal(buf_slice(&whole.options), buf_slice(&plain->push.options)));
        check_push(body, &whole);
    }
    if (read_in_steps(body, step, true, &coded))
        check_push(coded->text, &coded->push);
    return 0;
}
