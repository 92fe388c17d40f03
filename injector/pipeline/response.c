#include "injector/pipeline/response.h"

#include "injector/errors.h"
#include "injector/pipeline/grpc.h"

static enum coding coding_of_member(struct slice member)
{
    return coding_named(slice_trim(slice_take_until(&member, ';')));
}

/* A weight of zero refuses a coding, but some servers see only the name. */
static bool is_worth_asking(struct slice member)
{
    enum coding coding = coding_of_member(member);

    slice_take_until(&member, ';');
    member = slice_trim(member);
    return coding != CODING_UNKNOWN &&
           !(slice_take_prefix_nocase(&member, S("q=0")) && slice_starts(S(".000"), member));
}

static bool narrow_field(struct field *field, struct arena *arena)
{
    OWNED(buf_free) struct buf kept = BUF(2 * HEAD_MAX_SIZE);
    struct slice list = field->value, member;
    bool all_kept = true;

    while (value_take_member(&list, &member))
        all_kept &= is_worth_asking(member);
    if (all_kept)
        return true;

    for (list = field->value; value_take_member(&list, &member);) {
        if (is_worth_asking(member))
            buf_printf(&kept, "%s%.*s", kept.len ? ", " : "", SLICE_ARG(member));
    }
    field->value = kept.len ? buf_slice(&kept) : S("identity");
    return buf_ok(&kept) && arena_keep(arena, &field->value);
}

/* Beside text of the agent's own, an echo's compressed length would hint at the value. So the
 * upstream is asked to compress only what will be delivered decoded, which a range cannot be. */
bool narrow_accepted_codings(struct head *request, struct arena *arena)
{
    bool is_ranged = fields_find(&request->fields, FIELD_RANGE) != NULL;

    for (size_t i = 0; i < request->fields.count; i++) {
        struct field *field = &request->fields.items[i];

        if (field->kind == FIELD_ACCEPT_ENCODING && is_ranged)
            field->value = S("identity");
        else if (field->kind == FIELD_ACCEPT_ENCODING && !narrow_field(field, arena))
            return false;
    }
    return true;
}

bool scrub_fields(struct scrubber *scrubber, struct fields *fields, struct arena *arena)
{
    for (size_t i = 0; i < fields->count; i++) {
        if (!scrubber_clean(scrubber, &fields->items[i].name, arena) ||
            !scrubber_clean(scrubber, &fields->items[i].value, arena))
            return false;
    }
    return true;
}

bool scrub_head(struct scrubber *scrubber, struct head *response, struct arena *arena)
{
    return scrubber_clean(scrubber, &response->reason, arena) &&
           scrub_fields(scrubber, &response->fields, arena);
}

/* Several codings, one over another, count as unknown. Some S3 servers repeat the "aws-chunked" of
 * an object's upload, though they have undone it. */
static enum coding coding_of_body(const struct fields *fields)
{
    enum coding coding = CODING_IDENTITY;

    for (size_t i = 0; i < fields->count; i++) {
        struct slice list = fields->items[i].value, member;

        while (fields->items[i].kind == FIELD_CONTENT_ENCODING &&
               value_take_member(&list, &member)) {
            if (coding_named(member) != CODING_IDENTITY && !slice_is(member, "aws-chunked"))
                coding = coding == CODING_IDENTITY ? coding_named(member) : CODING_UNKNOWN;
        }
    }
    return coding;
}

static bool was_asked_for(const struct fields *fields, enum coding coding)
{
    for (size_t i = 0; i < fields->count; i++) {
        struct slice list = fields->items[i].value, member;

        while (fields->items[i].kind == FIELD_ACCEPT_ENCODING &&
               value_take_member(&list, &member)) {
            if (coding_of_member(member) == coding)
                return true;
        }
    }
    return false;
}

static bool has_body(const struct head *response)
{
    return response->body != BODY_NONE && !(response->body == BODY_SIZED && response->length == 0);
}

bool prepare_for_body(struct filter *filter, const struct head *request, bool is_stored,
                      struct head *response, struct err *err)
{
    enum coding coding = coding_of_body(&response->fields);

    if (coding == CODING_IDENTITY)
        return true;
    /* It cannot be decoded, and is no worse than an archive: the same bytes with no such label. */
    if (is_stored &&
        (response->status == 206 || (response->status == 200 && coding == CODING_UNKNOWN)))
        return true;
    if (coding == CODING_UNKNOWN && has_body(response)) {
        err_set(err, &ERR_UNREADABLE_CODING,
                "the upstream's response is in a coding that Locum cannot read");
        return fail_hint(err, "Locum passes on only what it can check for the credential: "
                              "plain bodies, and gzip, deflate, br or zstd once.");
    }
    if (!was_asked_for(&request->fields, coding))
        return !has_body(response) || filter_inspect(filter, coding, err);

    /* After HEAD too, which must say what GET would. */
    fields_remove(&response->fields, FIELD_CONTENT_ENCODING);
    fields_remove(&response->fields, FIELD_CONTENT_LENGTH);
    fields_remove(&response->fields, FIELD_CONTENT_DIGEST);
    if (has_body(response))
        response->body = BODY_STREAMED;
    return !has_body(response) || filter_decode(filter, coding, err);
}

static bool mentions(struct slice text, struct slice word)
{
    for (; text.len >= word.len; text = slice_skip(text, 1)) {
        if (slice_equal_nocase(slice_head(text, word.len), word))
            return true;
    }
    return false;
}

bool asks_for_events(const struct head *request)
{
    for (size_t i = 0; i < request->fields.count; i++) {
        const struct field *field = &request->fields.items[i];

        if (slice_equal_nocase(field->name, S("Accept")))
            return mentions(field->value, S("event-stream"));
    }
    return false;
}

/* JavaScript, because "?callback=" turns some APIs' JSON into that. Other types are left alone, so
 * that files and packs arrive whole. */
static bool may_be_json(const struct fields *fields)
{
    static const char *const words[] = { "json", "javascript", "event-stream", "byteranges" };

    for (size_t i = 0; i < fields->count; i++) {
        for (size_t j = 0; fields->items[i].kind == FIELD_CONTENT_TYPE && j < COUNT(words); j++) {
            if (mentions(fields->items[i].value, slice_of(words[j])))
                return true;
        }
    }
    return !fields_find(fields, FIELD_CONTENT_TYPE);
}

static bool starts_midway(const struct head *response)
{
    for (size_t i = 0; response->status == 206 && i < response->fields.count; i++) {
        const struct field *field = &response->fields.items[i];
        if (slice_equal_nocase(field->name, S("Content-Range")))
            return !slice_starts(field->value, S("bytes 0-"));
    }
    return response->status == 206;
}

bool prepare_field_masks(struct filter *filter, const struct secret *secret,
                         const struct head *response, struct err *err)
{
    /* The lengths in a framed body could be taken for quotes, and masked. */
    if (!secret || secret->mask_field_count == 0 || grpc_is_framed(response) ||
        !has_body(response) || !may_be_json(&response->fields))
        return true;
    if (starts_midway(response)) {
        err_set(err, &ERR_UNREADABLE_CODING,
                "the upstream's response is a range from the middle of JSON");
        return fail_hint(err, "Locum cannot tell there which fields to mask. Ask without Range.");
    }
    filter_mask_fields(filter, secret->mask_fields, secret->mask_field_count);
    return true;
}
