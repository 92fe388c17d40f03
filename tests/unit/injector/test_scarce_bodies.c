/* Coded bodies, gRPC messages and WebSocket frames through the scrubber: in pieces of every size,
 * damaged, and while memory runs out. */
#include "tests/unit/check.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "injector/scrub/filter.h"
#include "injector/scrub/grpc_frames.h"
#include "injector/scrub/websocket.h"
#include "tests/unit/scarcity.h"

#define KEY "sk-Ab3xYz9QwLm2Zz"
#define MASK "*****************"
#define ECHO S("<" KEY ">")
#define MASKED S("<" MASK ">")
/* Brotli's encoder is not among Locum's libraries. The second is 100,000 times 'a'. */
#define BROTLI_ECHO S("\x0b\x09\x80<" KEY ">\x03")
#define BROTLI_RUN S("\x5b\x9f\x86\x81\x5f\x22\x2c\x1e\x0b\x04\xb2\xfc\x02\x00")
#define BARE (-MAX_WBITS)
#define GZIP (MAX_WBITS + 16)

static uint8_t run_of_a[100000];
static struct arena kept; /* what the tests pack, until the end */
static uint8_t output[4 * MIB];
static size_t output_len;
static struct err err;

static void collect(void *context, struct slice bytes)
{
    (void)context;
    assert_in_range(bytes.len, 1, sizeof(output) - output_len);
    memcpy(output + output_len, bytes.ptr, bytes.len);
    output_len += bytes.len;
}

static struct slice join(struct slice first, struct slice second)
{
    uint8_t *both = arena_alloc(&kept, first.len + second.len, 1);

    assert_non_null(both);
    memcpy(both, first.ptr, first.len);
    memcpy(both + first.len, second.ptr, second.len);
    return slice_make(both, first.len + second.len);
}

static struct slice zlib_of(struct slice plain, int window_bits)
{
    uInt room = (uInt)plain.len + 64;
    uint8_t *packed = arena_alloc(&kept, room, 1);
    z_stream zlib = {
        .next_in = plain.ptr, .avail_in = (uInt)plain.len, .next_out = packed, .avail_out = room
    };

    assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    deflateEnd(&zlib);
    return slice_make(packed, room - zlib.avail_out);
}

static struct slice zstd_of(struct slice plain)
{
    size_t room = ZSTD_compressBound(plain.len);
    uint8_t *packed = arena_alloc(&kept, room, 1);

    return slice_make(packed, ZSTD_compress(packed, room, plain.ptr, plain.len, 1));
}

struct trial {
    bool (*pass)(const struct trial *trial, const struct needles *const *sets, size_t step);
    enum coding coding;
    struct slice in;
};

static bool through_filter(const struct trial *trial, const struct needles *const *sets,
                           size_t step, bool is_inspected)
{
    OWNED(filter_free) struct filter filter = { 0 };

    filter_init(&filter, sets, 1, collect, NULL);
    if (trial->coding != CODING_IDENTITY &&
        !(is_inspected ? filter_inspect : filter_decode)(&filter, trial->coding, &err))
        return false;
    filter_add_sets(&filter, sets, 2);
    for (struct slice rest = trial->in; rest.len; rest = slice_skip(rest, step)) {
        struct slice piece = slice_head(rest, step);

        while (piece.len || filter.has_more) {
            if (!filter_step(&filter, &piece, false, &err))
                return false;
        }
    }
    if (!filter_finish(&filter, &err))
        return false;
    assert_int_equal(filter_mask_count(&filter) > 0,
                     slice_contains(slice_make(output, output_len), S(MASK)));
    return true;
}

static bool decoded(const struct trial *trial, const struct needles *const *sets, size_t step)
{
    return through_filter(trial, sets, step, false);
}

static bool inspected(const struct trial *trial, const struct needles *const *sets, size_t step)
{
    return through_filter(trial, sets, step, true);
}

static bool as_grpc(const struct trial *trial, const struct needles *const *sets, size_t step)
{
    OWNED(grpc_frames_free) struct grpc_frames frames = { 0 };
    struct slice plain;

    (void)sets;
    grpc_frames_init(&frames, trial->coding);
    for (struct slice rest = trial->in; rest.len; rest = slice_skip(rest, step)) {
        for (struct slice piece = slice_head(rest, step); piece.len;) {
            if (!grpc_frames_take(&frames, &piece, &plain, &err))
                return false;
            if (plain.len)
                collect(NULL, plain);
        }
    }
    assert_true(grpc_frames_between_messages(&frames));
    return true;
}

static bool as_frames(const struct trial *trial, const struct needles *const *sets, size_t step)
{
    OWNED(websocket_free) struct websocket *websocket = websocket_make(sets, 1, collect, NULL);

    assert_int_equal(websocket_mask_count(websocket), 0);
    if (!websocket)
        return fail_memory(&err);
    websocket_add_sets(websocket, sets, 2);
    for (struct slice rest = trial->in; rest.len; rest = slice_skip(rest, step)) {
        if (!websocket_feed(websocket, slice_head(rest, step), &err))
            return false;
    }
    return true;
}

/* The key is in a set that was added late, as a value that is minted meanwhile would be. */
static bool run(const struct trial *trial, size_t step)
{
    OWNED(needles_free) struct needles *first = needles_make(&S("another-value"), 1);
    OWNED(needles_free) struct needles *second = needles_make(&S(KEY), 1);
    const struct needles *sets[] = { first, second };

    output_len = 0;
    return first && second ? trial->pass(trial, sets, step) : fail_memory(&err);
}

/* Whichever allocation fails, what has come out is a start of what should have. */
static void assert_gives_by(struct trial trial, size_t step, struct slice expected)
{
    FOR_EACH_FAILURE () {
        make_scarce();
        bool ok = run(&trial, step);
        if (!make_plenty())
            assert_succeeds(ok);
        assert_true(slice_starts(expected, slice_make(output, output_len)));
        assert_true(!ok || output_len == expected.len);
    }
}

static void assert_gives(struct trial trial, struct slice expected)
{
    for (size_t step = trial.in.len; step > trial.in.len / 100; step -= 1 + step / 4)
        assert_gives_by(trial, step, expected);
}

static void assert_cut(struct trial trial, const char *words)
{
    for (size_t step = trial.in.len; step > trial.in.len / 100; step -= 1 + step / 4) {
        assert_refused(run(&trial, step), words);
        assert_false(slice_contains(slice_make(output, output_len), S(KEY)));
    }
}

static void an_echo_is_masked_or_cut_in_every_coding(void **state)
{
    const struct trial trials[] = {
        { decoded, coding_named(S("X-Gzip")), zlib_of(ECHO, GZIP) },
        { decoded, CODING_GZIP,
          join(zlib_of(S("<sk-Ab"), GZIP), zlib_of(slice_skip(ECHO, 6), GZIP)) },
        { decoded, coding_named(S("deflate")), zlib_of(ECHO, MAX_WBITS) },
        { decoded, CODING_DEFLATE, zlib_of(ECHO, BARE) },
        { decoded, coding_named(S("br")), BROTLI_ECHO },
        { decoded, coding_named(S("zstd")), zstd_of(ECHO) },
    };

    (void)state;
    assert_int_equal(coding_named(S("compress")), CODING_UNKNOWN);
    assert_gives((struct trial){ decoded, CODING_IDENTITY, ECHO }, MASKED);
    assert_gives((struct trial){ decoded, CODING_IDENTITY, S("%73k-Ab3xYz9QwLm2Zz") },
                 S(MASK "**"));
    for (size_t i = 0; i < COUNT(trials); i++) {
        struct trial trial = trials[i];

        assert_gives(trial, MASKED);
        assert_cut((struct trial){ inspected, trial.coding, trial.in }, "holds the credential");
        trial.in.len--;
        assert_cut(trial, "ends too soon");
        trial.in = join(trials[i].in, S("\xff\xff\xff\xff\xff\xff"));
        assert_cut(trial, "is damaged");
    }
}

static void a_clean_body_passes_whatever_its_ratio(void **state)
{
    const struct slice plain = slice_make(run_of_a, sizeof(run_of_a));
    const struct trial trials[] = {
        { decoded, CODING_GZIP, zlib_of(plain, GZIP) },
        { decoded, CODING_BROTLI, BROTLI_RUN },
        { decoded, CODING_ZSTD, zstd_of(plain) },
    };

    (void)state;
    for (size_t i = 0; i < COUNT(trials); i++) {
        assert_gives_by(trials[i], 7, plain);
        assert_gives_by((struct trial){ inspected, trials[i].coding, trials[i].in }, 7,
                        trials[i].in);
    }
}

static void a_body_that_yields_nothing_is_not_held_for_ever(void **state)
{
    /* A frame of 3 MiB that zstd is to skip. */
    const struct slice padding = slice_make(arena_alloc(&kept, 3, MIB), 3 * MIB);
    const struct trial trial = { inspected, CODING_ZSTD,
                                 join(S("\x50\x2a\x4d\x18\0\0\x30\0"), padding) };

    (void)state;
    assert_refused(run(&trial, MIB), "goes on too long");
    assert_int_equal(output_len, 0);
}

static struct slice message(uint8_t flags, struct slice payload)
{
    const uint8_t prefix[] = { flags, 0, (uint8_t)(payload.len >> 16), (uint8_t)(payload.len >> 8),
                               (uint8_t)payload.len };

    return join(slice_make(prefix, sizeof(prefix)), payload);
}

static void a_compressed_grpc_message_becomes_a_plain_one(void **state)
{
    const struct slice large = slice_make(run_of_a, sizeof(run_of_a));
    const struct slice others = join(message(0, S("")), message(0x80, S("trailer")));

    (void)state;
    assert_gives((struct trial){ as_grpc, CODING_IDENTITY, others }, others);
    assert_gives((struct trial){ as_grpc, CODING_GZIP,
                                 join(others, join(message(3, zlib_of(ECHO, GZIP)), others)) },
                 join(others, join(message(2, ECHO), others)));
    assert_gives_by((struct trial){ as_grpc, CODING_ZSTD, message(1, zstd_of(large)) }, 9,
                    message(0, large));
}

static void a_grpc_message_that_cannot_be_read_is_cut(void **state)
{
    const struct slice packed = zlib_of(ECHO, GZIP);
    const struct slice huge = slice_make(arena_alloc(&kept, 9, MIB), 9 * MIB);
    const struct trial bomb = { as_grpc, CODING_ZSTD, message(1, zstd_of(huge)) };

    (void)state;
    assert_cut((struct trial){ as_grpc, CODING_IDENTITY, message(1, packed) }, "cannot read");
    assert_cut((struct trial){ as_grpc, CODING_UNKNOWN, message(1, packed) }, "cannot read");
    assert_cut((struct trial){ as_grpc, CODING_GZIP, message(4, packed) }, "cannot read");
    assert_cut((struct trial){ as_grpc, CODING_GZIP, message(1, ECHO) }, "is damaged");
    assert_cut((struct trial){ as_grpc, CODING_GZIP, message(1, slice_head(packed, 20)) },
               "is damaged");
    assert_refused(run(&bomb, MIB), "too large");
}

static struct trial frames(struct slice in)
{
    return (struct trial){ as_frames, CODING_IDENTITY, in };
}

static void websocket_frames_keep_their_shape_and_lose_the_key(void **state)
{
    const struct slice medium = join(S("\x82\x7e\x01\x00"), slice_make(run_of_a, 256));
    const struct slice large = join(S("\x82\x7f\0\0\0\0\0\x01\0\0"), slice_make(run_of_a, 65536));

    (void)state;
    assert_gives(frames(S("\x81\x13<" KEY ">\x81\0")), S("\x81\x13<" MASK ">\x81\0"));
    assert_gives(frames(S("\x89\x11" KEY "\x8a\0")), S("\x89\x11" MASK "\x8a\0"));
    assert_gives(frames(medium), medium);
    assert_gives_by(frames(large), 30000, large);
    /* A ping passes the start of the key, which is held. */
    assert_gives_by(frames(S("\x01\x06<sk-Ab"
                             "\x89\0"
                             "\x80\x0d"
                             "3xYz9QwLm2Zz>")),
                    100,
                    S("\x01\x01<"
                      "\x89\0"
                      "\x80\x12" MASK ">"));
}

static void a_websocket_frame_that_cannot_be_read_is_cut(void **state)
{
    const struct slice malformed[] = {
        S("\x81\x81mask"), S("\x80\0"),         S("\x83\0"),       S("\x8b\0"),
        S("\x09\0"),       S("\x89\x7e\0\x7e"), S("\x01\0\x81\0"), S("\x82\x7f\x7f\0\0\0\0\0\0\0"),
    };

    (void)state;
    assert_cut(frames(S("\xc1\x11" KEY)), "extension");
    for (size_t i = 0; i < COUNT(malformed); i++)
        assert_cut(frames(malformed[i]), "malformed");
}

static void what_only_looks_like_an_escape_is_left(void **state)
{
    const struct slice text =
        S("%zz \\xzz \\x7 \\' \\ &#xzz; &#x100000000; &#9z; &#; &#xd800; &nothing; &#115k % \\");

    (void)state;
    assert_gives((struct trial){ decoded, CODING_IDENTITY, text }, text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_echo_is_masked_or_cut_in_every_coding),
        cmocka_unit_test(a_clean_body_passes_whatever_its_ratio),
        cmocka_unit_test(a_body_that_yields_nothing_is_not_held_for_ever),
        cmocka_unit_test(a_compressed_grpc_message_becomes_a_plain_one),
        cmocka_unit_test(a_grpc_message_that_cannot_be_read_is_cut),
        cmocka_unit_test(websocket_frames_keep_their_shape_and_lose_the_key),
        cmocka_unit_test(a_websocket_frame_that_cannot_be_read_is_cut),
        cmocka_unit_test(what_only_looks_like_an_escape_is_left),
    };

    memset(run_of_a, 'a', sizeof(run_of_a));
    int failures = base_init() ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    arena_free(&kept);
    return failures;
}
