/* AWS's SDKs show an error's code and message only if it comes in their service's own protocol. */
#include "common/aws/sigv4.h"
#include "common/encoding.h"
#include "injector/pipeline/body_fields.h"
#include "injector/pipeline/dialect.h"

#define ANSWER_MAX_SIZE (64 * KIB)
#define CBOR_PROTOCOL "rpc-v2-cbor"

/* Even of a signature that is refused as unreadable, or as SigV4a. */
static struct slice service_in(struct slice authorization)
{
    struct slice service = S("");

    while (authorization.len && !slice_starts(authorization, S("aws4_request")))
        service = slice_take_until(&authorization, '/');
    return service;
}

static bool speaks_cbor(const struct head *request)
{
    for (size_t i = 0; i < request->fields.count; i++) {
        if (slice_equal_nocase(request->fields.items[i].name, S("Smithy-Protocol")))
            return slice_is(request->fields.items[i].value, CBOR_PROTOCOL);
    }
    return false;
}

static void write_cbor_text(struct slice text, struct buf *out)
{
    const uint8_t head[] = { 0x79, (uint8_t)(text.len >> 8), (uint8_t)text.len };

    buf_add(out, slice_make(head, sizeof(head)));
    buf_add(out, text);
}

static void write_cbor(struct slice code, struct slice message, struct buf *out)
{
    buf_add_byte(out, 0xA2); /* a map of two */
    write_cbor_text(S("__type"), out);
    write_cbor_text(code, out);
    write_cbor_text(S("message"), out);
    write_cbor_text(message, out);
}

static void write_xml(const char *before, struct slice code, struct slice message,
                      const char *after, struct buf *out)
{
    buf_printf(out,
               "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n%s<Error><Code>%.*s</Code><Message>",
               before, SLICE_ARG(code));
    for (size_t i = 0; i < message.len; i++) {
        if (ascii_in(message.ptr[i], "<>&"))
            buf_printf(out, "&#%d;", message.ptr[i]);
        else
            buf_add_byte(out, message.ptr[i]);
    }
    buf_printf(out, "</Message></Error>%s\n", after);
}

bool dialect_for_aws(const struct head *request, const struct err *err, struct slice request_id,
                     struct slice problem, struct dialect_answer *out)
{
    OWNED(buf_free) struct buf text = BUF(4 * KIB), clean = BUF(16 * KIB);
    const struct field *authorization = fields_find(&request->fields, FIELD_AUTHORIZATION);
    enum body_format format = FORMAT_OTHER;
    struct err ignored;

    *out = (struct dialect_answer){ .status = err->kind->status,
                                    .type = S("application/xml"),
                                    .body = BUF(ANSWER_MAX_SIZE) };
    if (!authorization || !sigv4_is_authorization(authorization->value))
        return false;
    buf_printf(&text, "Locum: %s (%.*s). %s", err->message, SLICE_ARG(request_id), err->hint);
    terminal_escape(slice_trim(buf_slice(&text)), &clean);

    struct slice service = service_in(authorization->value);
    struct slice code = slice_of(err->kind->code), message = buf_slice(&clean);
    if (sigv4_is_s3(service)) {
        write_xml("", code, message, "", &out->body);
    } else if (slice_is(service, "ec2")) {
        write_xml("<Response><Errors>", code, message, "</Errors></Response>", &out->body);
    } else if (slice_is(service, "route53") || slice_is(service, "cloudfront") ||
               (body_format_of(request, &format, &ignored) && format == FORMAT_FORM)) {
        write_xml("<ErrorResponse>", code, message, "</ErrorResponse>", &out->body);
    } else if (speaks_cbor(request)) {
        out->type = S("application/cbor");
        out->header = (struct field){ .name = S("Smithy-Protocol"), .value = S(CBOR_PROTOCOL) };
        write_cbor(code, message, &out->body);
    } else {
        out->type = S("application/json");
        buf_printf(&out->body, "{\"__type\":\"%.*s\",", SLICE_ARG(code));
        buf_add(&out->body, slice_skip(problem, 1));
    }
    return buf_ok(&text) && buf_ok(&clean) && buf_ok(&out->body);
}
