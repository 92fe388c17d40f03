#include "injector/errors.h"
#include "injector/http/h2_session.h"

#define MAX_PSEUDO_FIELDS 4

/* nghttp2 has checked which are present, their order, and that :status is three digits. */
static void read_pseudo_field(struct head *head, struct slice name, struct slice value)
{
    uint64_t status = 0;

    if (slice_equal(name, S(":method")))
        head->method = value;
    else if (slice_equal(name, S(":path")))
        head->target = value;
    else if (slice_equal(name, S(":authority")))
        head->authority = value;
    else if (slice_equal(name, S(":status")) && slice_to_u64(value, 999, &status))
        head->status = (unsigned)status;
}

void h2_read_field(struct h2_stream *h2, struct head *head, struct slice name, struct slice value,
                   bool is_sensitive)
{
    struct fields *fields = head ? &head->fields : &h2->ending.trailers;
    bool is_pseudo = head && slice_starts(name, S(":"));

    if (h2->fault)
        return;
    /* Whatever passes may next be written as HTTP/1.1, so it is held to those rules too. */
    if (!field_value_is_valid(value) || (!is_pseudo && !slice_is_token(name)))
        h2->fault = &ERR_MALFORMED;
    else if (h2->session->block_size > HEAD_MAX_SIZE || fields->count == HEAD_MAX_FIELDS)
        h2->fault = &ERR_HEADERS_TOO_LARGE;
    else if (!arena_keep(&h2->arena, &value) ||
             (!is_pseudo && (!arena_keep(&h2->arena, &name) ||
                             !fields_add_marked(fields, &h2->arena, name, value, is_sensitive))))
        h2->fault = &ERR_INTERNAL;
    else if (is_pseudo)
        read_pseudo_field(head, name, value);
}

/* CONNECT has no path, so it fails here: tunnels are for the proxy's own port. */
static bool check_request(struct head *head)
{
    const struct field *host = fields_find(&head->fields, FIELD_HOST);

    if (host && head->authority.len == 0)
        head->authority = host->value;
    return method_is_valid(head->method) && target_is_valid(head->target) && head->authority.len &&
           (!host || (fields_count(&head->fields, FIELD_HOST) == 1 &&
                      slice_equal_nocase(host->value, head->authority)));
}

static enum body body_of(const struct h2_stream *h2, const struct head *head, bool sized,
                         bool ends_stream)
{
    if (head->status && (h2->is_head_request || !status_allows_body(head->status)))
        return BODY_NONE;
    if (!ends_stream)
        return sized ? BODY_SIZED : BODY_STREAMED;
    /* Where HTTP/1.1 would expect a length, it is to be told 0. */
    return sized || head->status || method_expects_body(head->method) ? BODY_SIZED : BODY_NONE;
}

void h2_finish_head(struct h2_stream *h2, struct head *head, bool ends_stream)
{
    const struct field *length = fields_find(&head->fields, FIELD_CONTENT_LENGTH);

    if (h2->fault)
        return;
    if ((length && !slice_to_u64(length->value, INT64_MAX, &head->length)) ||
        (h2->session->server ? !check_request(head) : head->status < 100 || head->status == 101))
        h2->fault = &ERR_MALFORMED;

    head->over_h2 = true;
    head->body = body_of(h2, head, length != NULL, ends_stream);
    head->may_have_trailers = !ends_stream;
    head->reason = slice_of(http_status_text(head->status));
    fields_drop_hop_by_hop(&head->fields);
}

static nghttp2_nv pair(struct slice name, struct slice value)
{
    /* nghttp2 copies both, and puts the name in lower case. */
    return (nghttp2_nv){ (uint8_t *)name.ptr, (uint8_t *)(value.len ? value.ptr : name.ptr),
                         name.len, value.len, NGHTTP2_NV_FLAG_NONE };
}

nghttp2_nv *h2_write_fields(struct h2_stream *h2, const struct head *head,
                            const struct fields *fields, size_t *count)
{
    nghttp2_nv *list =
        arena_alloc(&h2->arena, fields->count + MAX_PSEUDO_FIELDS + 1, sizeof(*list));
    uint8_t *numbers = arena_alloc(&h2->arena, 2, U64_MAX_DIGITS);
    bool has_length = head && (head->body == BODY_SIZED || head->body == BODY_NONE);
    bool length_due = head && head->body == BODY_SIZED && head->length > 0;
    nghttp2_nv *next = list;

    if (!list || !numbers)
        return NULL;
    if (head && head->status) {
        *next++ = pair(S(":status"), slice_of_u64(head->status, numbers));
        has_length &= head->status >= 200 && head->status != 204;
    } else if (head) {
        *next++ = pair(S(":method"), head->method);
        *next++ = pair(S(":scheme"), h2->session->uses_tls ? S("https") : S("http"));
        *next++ = pair(S(":authority"), head->authority);
        *next++ = pair(S(":path"), head->target);
    }

    for (size_t i = 0; i < fields->count; i++) {
        const struct field *field = &fields->items[i];

        if (field->kind == FIELD_CONTENT_LENGTH && has_length) {
            *next++ = pair(field->name, slice_of_u64(head->length, numbers + U64_MAX_DIGITS));
            has_length = length_due = false;
        } else if (field->kind != FIELD_CONTENT_LENGTH && field->kind != FIELD_TRANSFER_ENCODING &&
                   (field->kind != FIELD_HOST || !head || head->status)) {
            *next = pair(field->name, field->value);
            next++->flags = field->is_sensitive ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE;
        }
    }
    if (length_due)
        *next++ = pair(S("content-length"), slice_of_u64(head->length, numbers + U64_MAX_DIGITS));
    *count = (size_t)(next - list);
    return list;
}
