#include "common/record.h"

#include <endian.h>

#include "common/encoding.h"

#define ENCODING_VERSION 1
#define RESULT_SIZE 57
#define FIXED_SIZE 75

static const struct text_format {
    const char *key; /* as it stands in the event */
    size_t limit;
} text_formats[RECORD_TEXT_COUNT] = {
    [RECORD_REQUEST_ID] = { "\"request_id\":", 32 }, [RECORD_TOKEN_ID] = { ",\"token_id\":", 32 },
    [RECORD_SUBJECT] = { ",\"subject\":", 128 },     [RECORD_SCOPE] = { ",\"scope\":", 128 },
    [RECORD_SCOPE_ID] = { ",\"scope_id\":", 32 },    [RECORD_SECRET] = { ",\"secret\":", 64 },
    [RECORD_SECRET_ID] = { ",\"secret_id\":", 32 },  [RECORD_RULE] = { ",\"rule\":", 1024 },
    [RECORD_METHOD] = { ",\"method\":", 32 },        [RECORD_SCHEME] = { ",\"scheme\":", 8 },
    [RECORD_HOST] = { ",\"host\":", 256 },           [RECORD_PATH] = { ",\"path\":", 2048 },
    [RECORD_CONTENT] = { ",\"content\":", 768 },
};

static const char *const outcome_names[OUTCOME_COUNT] = {
    "interrupted", "complete", "refused", "failed", "cut",
};

static uint8_t *put(uint8_t *out, uint64_t value, size_t width)
{
    value = htole64(value);
    memcpy(out, &value, width);
    return out + width;
}

/* The caller has checked that the bytes are there. */
static uint64_t take(struct slice *in, size_t width)
{
    uint64_t value = 0;

    memcpy(&value, in->ptr, width);
    *in = slice_skip(*in, width);
    return le64toh(value);
}

static size_t kept_len(const struct record *record, size_t index)
{
    return size_min(record->text[index].len, text_formats[index].limit);
}

/* The text as it is encoded, but for the dots that mark a cut. */
static struct slice kept_text(const struct record *record, size_t index)
{
    size_t len = kept_len(record, index);

    if (index == RECORD_CONTENT && len > 0)
        len = size_min(len, text_formats[RECORD_RULE].limit - kept_len(record, RECORD_RULE) +
                                text_formats[RECORD_PATH].limit - kept_len(record, RECORD_PATH) +
                                strlen("..."));
    return slice_head(record->text[index], len);
}

size_t record_size(const struct record *record)
{
    size_t size = FIXED_SIZE;
    for (size_t i = 0; i < RECORD_TEXT_COUNT; i++)
        size += 2 + kept_text(record, i).len;
    return size;
}

void record_encode_result(const struct record_result *result, uint8_t *encoded)
{
    uint8_t *out = put(encoded, ENCODING_VERSION, 1);
    out = put(out, result->outcome, 1);
    out = put(out, result->allowed, 1);
    out = put(out, result->status, 2);
    out = put(out, result->masks, 4);
    out = put(out, result->bytes_up, 8);
    out = put(out, result->bytes_down, 8);
    out = put(out, result->duration_us, 8);
    memset(out, 0, RECORD_CODE_SIZE);
    memcpy(out, result->code, strnlen(result->code, RECORD_CODE_SIZE - 1));
}

void record_encode(const struct record *record, uint8_t *out)
{
    record_encode_result(&record->result, out);
    out = put(out + RESULT_SIZE, (uint64_t)record->time_ms, 8);
    out = put(out, record->scope_version, 4);
    out = put(out, record->secret_version, 4);
    out = put(out, record->port, 2);

    for (size_t i = 0; i < RECORD_TEXT_COUNT; i++) {
        struct slice text = kept_text(record, i);

        out = put(out, text.len, 2);
        if (text.len)
            memcpy(out, text.ptr, text.len);
        out += text.len;
        if (text.len < record->text[i].len)
            memset(out - 3, '.', 3);
    }
}

static bool take_result(struct slice *in, struct record_result *out)
{
    if (take(in, 1) != ENCODING_VERSION)
        return false;
    uint64_t outcome = take(in, 1);
    if (outcome >= OUTCOME_COUNT)
        return false;
    out->outcome = (enum record_outcome)outcome;
    out->allowed = take(in, 1) != 0;
    out->status = (uint16_t)take(in, 2);
    out->masks = (uint32_t)take(in, 4);
    out->bytes_up = take(in, 8);
    out->bytes_down = take(in, 8);
    out->duration_us = take(in, 8);
    memcpy(out->code, in->ptr, RECORD_CODE_SIZE);
    *in = slice_skip(*in, RECORD_CODE_SIZE);
    return out->code[RECORD_CODE_SIZE - 1] == '\0' && out->bytes_up <= INT64_MAX &&
           out->bytes_down <= INT64_MAX;
}

bool record_decode(struct slice encoded, struct record *out)
{
    if (encoded.len < FIXED_SIZE || !take_result(&encoded, &out->result))
        return false;
    uint64_t time_ms = take(&encoded, 8);
    if (time_ms > INT64_MAX)
        return false;
    out->time_ms = (int64_t)time_ms;
    out->scope_version = (uint32_t)take(&encoded, 4);
    out->secret_version = (uint32_t)take(&encoded, 4);
    out->port = (uint16_t)take(&encoded, 2);

    for (size_t i = 0; i < RECORD_TEXT_COUNT; i++) {
        if (encoded.len < 2)
            return false;
        size_t len = take(&encoded, 2);
        if (len > encoded.len || len > text_formats[i].limit)
            return false;
        out->text[i] = slice_head(encoded, len);
        encoded = slice_skip(encoded, len);
    }
    return encoded.len == 0;
}

void record_batch_add(struct buf *batch, uint64_t number, struct slice encoded)
{
    uint8_t header[12];

    put(put(header, number, 8), encoded.len, 4);
    buf_add(batch, slice_make(header, sizeof(header)));
    buf_add(batch, encoded);
}

bool record_batch_take(struct slice *batch, uint64_t *number, struct record *out)
{
    struct slice in = *batch;

    if (in.len < 12)
        return false;
    *number = take(&in, 8);
    size_t len = take(&in, 4);
    if (*number > INT64_MAX || len > in.len || !record_decode(slice_head(in, len), out))
        return false;
    *batch = slice_skip(in, len);
    return true;
}

static void write_text(struct slice text, struct buf *out)
{
    if (text.len)
        json_quote(text, out);
    else
        buf_add(out, S("null"));
}

static void write_number_or_null(struct slice key, uint64_t value, struct buf *out)
{
    buf_add(out, key);
    if (value)
        buf_add_u64(out, value);
    else
        buf_add(out, S("null"));
}

static void write_request(const struct record *record, struct buf *out)
{
    for (size_t i = 0; i <= RECORD_PATH; i++) {
        buf_add_string(out, text_formats[i].key);
        write_text(record->text[i], out);
    }
    write_number_or_null(S(",\"port\":"), record->port, out);
}

void record_write_masks_json(const struct record *record, struct buf *out)
{
    write_request(record, out);
    buf_add(out, S(",\"masks\":"));
    buf_add_u64(out, record->result.masks);
}

void record_write_json(const struct record *record, struct buf *out)
{
    const struct record_result *result = &record->result;

    write_request(record, out);
    buf_add_string(out, text_formats[RECORD_CONTENT].key);
    write_text(record->text[RECORD_CONTENT], out);
    write_number_or_null(S(",\"scope_version\":"), record->scope_version, out);
    write_number_or_null(S(",\"secret_version\":"), record->secret_version, out);
    buf_add(out, result->allowed ? S(",\"decision\":\"allow\",\"outcome\":\"")
                                 : S(",\"decision\":\"deny\",\"outcome\":\""));
    buf_add_string(out, outcome_names[result->outcome]);
    buf_add(out, S("\",\"code\":"));
    write_text(slice_of(result->code), out);
    write_number_or_null(S(",\"status\":"), result->status, out);
    buf_add(out, S(",\"bytes_up\":"));
    buf_add_u64(out, result->bytes_up);
    buf_add(out, S(",\"bytes_down\":"));
    buf_add_u64(out, result->bytes_down);
    buf_add(out, S(",\"masks\":"));
    buf_add_u64(out, result->masks);
    buf_add(out, S(",\"duration_ms\":"));
    buf_add_u64(out, result->duration_us / 1000);
}
