#include "injector/scrub/filter.h"

#include <sodium.h>
#include <stdlib.h>

#include "injector/errors.h"

#define DECODED_STEP (32 * KIB)
#define WITHHELD_MAX (2 * MIB)

/* Coded bytes are withheld until all that they decode to has been found clean. A decoder may sit
 * on input (zstd on a whole block), so a batch counts as decoded only once later input has
 * brought out something more. */
struct inspection {
    struct scrubber scrubber; /* on the decoded bytes, which go nowhere */
    uint64_t decoded, cleared;
    struct buf withheld;
    size_t batch_len; /* the next to release, at the start of withheld; or 0 */
    uint64_t decoded_at_batch, batch_needs; /* batch_needs is 0 until it is known */
};

void filter_init(struct filter *filter, const struct needles *const *sets, size_t set_count,
                 void (*emit)(void *context, struct slice bytes), void *context)
{
    scrubber_init(&filter->scrubber, sets, set_count, emit, context);
    filter->decoder = NULL;
    filter->inspection = NULL;
    filter->masker = (struct field_masker){ 0 };
    filter->has_more = false;
}

void filter_add_sets(struct filter *filter, const struct needles *const *sets, size_t set_count)
{
    scrubber_add_sets(&filter->scrubber, sets, set_count);
    if (filter->inspection)
        scrubber_add_sets(&filter->inspection->scrubber, sets, set_count);
}

void filter_free(struct filter *filter)
{
    scrubber_free(&filter->scrubber);
    decoder_free(&filter->decoder);
    if (filter->inspection) {
        scrubber_free(&filter->inspection->scrubber);
        buf_free(&filter->inspection->withheld);
    }
    free(filter->inspection);
    filter->inspection = NULL;
    sodium_memzero(filter->masker.escape, sizeof(filter->masker.escape));
    filter->masker.mask_count = 0;
}

uint32_t filter_mask_count(const struct filter *filter)
{
    return filter->scrubber.mask_count + filter->masker.mask_count +
           (filter->inspection ? filter->inspection->scrubber.mask_count : 0);
}

bool filter_decode(struct filter *filter, enum coding coding, struct err *err)
{
    filter->decoder = decoder_make(coding);
    return filter->decoder || fail_memory(err);
}

static void count_cleared(void *inspection, struct slice bytes)
{
    ((struct inspection *)inspection)->cleared += bytes.len;
}

bool filter_inspect(struct filter *filter, enum coding coding, struct err *err)
{
    const struct search *search = &filter->scrubber.search;
    struct inspection *inspection = filter->inspection = calloc(1, sizeof(*inspection));

    if (!inspection)
        return fail_memory(err);
    scrubber_init(&inspection->scrubber, search->sets, search->set_count, count_cleared,
                  inspection);
    inspection->withheld = BUF(WITHHELD_MAX);
    return filter_decode(filter, coding, err);
}

static void feed_masker(void *masker, struct slice bytes)
{
    field_masker_feed(masker, bytes);
}

/* The scrubber goes first: a field's mask over part of the secret would hide the rest from it. */
void filter_mask_fields(struct filter *filter, const char *const *names, size_t name_count)
{
    struct scrubber *scrubber =
        filter->inspection ? &filter->inspection->scrubber : &filter->scrubber;

    field_masker_init(&filter->masker, names, name_count, scrubber->emit, scrubber->context);
    scrubber->emit = feed_masker;
    scrubber->context = &filter->masker;
}

static bool fail_unreadable(struct err *err, const char *why)
{
    err_set(err, &ERR_UNREADABLE_CODING, "the upstream's compressed response %s", why);
    return fail_hint(err, "Locum passes on only what it can check for the credential. "
                          "Ask with 'Accept-Encoding: identity'.");
}

static bool check_decoded(struct filter *filter, struct slice decoded, bool last, struct err *err)
{
    struct inspection *inspection = filter->inspection;

    inspection->decoded += decoded.len;
    if (!scrubber_feed(&inspection->scrubber, decoded, last))
        return fail_memory(err);
    if (inspection->scrubber.mask_count == 0 && filter->masker.mask_count == 0)
        return true;
    err_set(err, &ERR_SECRET_ECHOED, "the upstream's compressed response holds %s",
            inspection->scrubber.mask_count ? "the credential" : "a field that is to be masked");
    return fail_hint(err, "Ask with an Accept-Encoding that names its coding, to get it masked.");
}

/* Through the scrubber all the same: a coding's own headers and padding are never decoded. */
static bool release_withheld(struct filter *filter, size_t len, bool last, struct err *err)
{
    struct buf *withheld = &filter->inspection->withheld;

    if (!scrubber_feed(&filter->scrubber, slice_head(buf_slice(withheld), len), last))
        return fail_memory(err);
    buf_consume(withheld, len);
    return true;
}

static bool inspect(struct filter *filter, struct slice coded, struct slice decoded,
                    struct err *err)
{
    struct inspection *inspection = filter->inspection;

    buf_add(&inspection->withheld, coded);
    if (!buf_ok(&inspection->withheld))
        return inspection->withheld.overflowed
                   ? fail_unreadable(err, "goes on too long without yielding anything")
                   : fail_memory(err);
    if (!check_decoded(filter, decoded, false, err))
        return false;
    if (filter->has_more)
        return true;

    if (inspection->batch_len && !inspection->batch_needs &&
        inspection->decoded > inspection->decoded_at_batch)
        inspection->batch_needs = inspection->decoded;
    if (inspection->batch_needs && inspection->cleared >= inspection->batch_needs) {
        if (!release_withheld(filter, inspection->batch_len, false, err))
            return false;
        inspection->batch_len = inspection->batch_needs = 0;
    }
    if (inspection->batch_len == 0) {
        inspection->batch_len = inspection->withheld.len;
        inspection->decoded_at_batch = inspection->decoded;
    }
    return true;
}

static bool decode_into(struct filter *filter, struct slice *in, uint8_t room[DECODED_STEP],
                        struct slice *decoded, struct err *err)
{
    struct slice before = *in;

    if (!decoder_run(filter->decoder, in, room, DECODED_STEP, decoded)) {
        *decoded = slice_make(room, DECODED_STEP); /* it may have written anywhere */
        return fail_unreadable(err, "is damaged");
    }
    filter->has_more = decoded->len == DECODED_STEP;
    if (filter->inspection)
        return inspect(filter, slice_head(before, before.len - in->len), *decoded, err);
    return scrubber_feed(&filter->scrubber, *decoded, false) || fail_memory(err);
}

/* Not inlined, so that a plain body does not pay for the room. */
__attribute__((noinline)) static bool decode_step(struct filter *filter, struct slice *in,
                                                  struct err *err)
{
    uint8_t room[DECODED_STEP];
    struct slice decoded;
    bool ok = decode_into(filter, in, room, &decoded, err);

    sodium_memzero(room, decoded.len);
    return ok;
}

bool filter_step(struct filter *filter, struct slice *in, bool last, struct err *err)
{
    struct slice all = *in;

    if (filter->decoder)
        return decode_step(filter, in, err);
    *in = slice_skip(all, all.len);
    return scrubber_feed(&filter->scrubber, all, last) || fail_memory(err);
}

bool filter_finish(struct filter *filter, struct err *err)
{
    if (filter->decoder && !decoder_is_whole(filter->decoder))
        return fail_unreadable(err, "ends too soon");
    if (filter->inspection)
        return check_decoded(filter, S(""), true, err) &&
               release_withheld(filter, filter->inspection->withheld.len, true, err);
    return scrubber_feed(&filter->scrubber, S(""), true) || fail_memory(err);
}
