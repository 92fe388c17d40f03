/* injector/scrub/filter.h: a response's body on its way through the scrubber. No I/O. */
#pragma once
#include "common/err.h"
#include "injector/scrub/decoder.h"
#include "injector/scrub/field_masker.h"
#include "injector/scrub/scrubber.h"

struct filter {
    struct scrubber scrubber; /* on what goes to the agent; also good for the head */
    struct decoder *decoder;
    bool has_more;                 /* the decoder may have output without more input */
    struct inspection *inspection; /* for a coded body that passes as it is */
    struct field_masker masker;    /* if it has names: after the scrubber of the decoded body */
};

/* As scrubber_init. */
void filter_init(struct filter *filter, const struct needles *const *sets, size_t set_count,
                 void (*emit)(void *context, struct slice bytes), void *context);
/* As scrubber_add_sets. */
void filter_add_sets(struct filter *filter, const struct needles *const *sets, size_t set_count);
void filter_free(struct filter *filter);

/* The body is in that coding, and is to be emitted decoded. */
MUST_USE bool filter_decode(struct filter *filter, enum coding coding, struct err *err);

/* The body is in that coding, and is to be emitted byte for byte. A mask would corrupt it, so a
 * secret inside is a failure, before any byte that encodes it is emitted. */
MUST_USE bool filter_inspect(struct filter *filter, enum coding coding, struct err *err);

/* The body is JSON, in which the values of those fields are secrets too. Borrows names.
 * Call it once, after either of the two above. */
void filter_mask_fields(struct filter *filter, const char *const *names, size_t name_count);

/* Does a bounded amount of work. Call it until *in is empty and has_more is clear.
 * last: *in is known to be all that is left, which saves holding any back. */
MUST_USE bool filter_step(struct filter *filter, struct slice *in, bool last, struct err *err);

/* Emits what is held, unless the coding shows that the body is not whole. */
MUST_USE bool filter_finish(struct filter *filter, struct err *err);

uint32_t filter_mask_count(const struct filter *filter);
