#include "broker/mint/record.h"

#include "broker/document.h"
#include "broker/redact.h"
#include "common/clock.h"
#include "common/minting.h"

/* For a request to arrive in, and for clocks that differ. */
#define MAX_MARGIN_MS (30 * SECOND_MS)
#define MAX_RENEW_AHEAD_MS (15 * MINUTE_MS)
#define MASKED_AFTER_EXPIRY_MS HOUR_MS /* an issuer may honour a value for longer than it said */
#define MAX_BACK_OFF_MS MINUTE_MS
#define MAX_LASTING_BACK_OFF_MS (5 * MINUTE_MS)
#define MAX_RETRY_AFTER_MS (15 * MINUTE_MS)
#define MAX_REMINT_GAP_MS HOUR_MS

/* 0, then first, twice that, and so on. */
static int64_t doubling(int64_t count, int64_t first_ms, int64_t max_ms)
{
    return count <= 0 ? 0 : int64_min(first_ms << int64_min(count - 1, 20), max_ms);
}

/* That share of the value's life before its expiry, but no more than max_ms before. */
static int64_t before_expiry(const json_t *value, int64_t share, int64_t max_ms)
{
    int64_t expiry_ms = document_int(value, "expires_at_ms");

    return expiry_ms - int64_min((expiry_ms - document_int(value, "minted_at_ms")) / share, max_ms);
}

static int64_t usable_until(const json_t *value)
{
    return before_expiry(value, 10, MAX_MARGIN_MS);
}

static int64_t renew_at(const json_t *value)
{
    return before_expiry(value, 4, MAX_RENEW_AHEAD_MS);
}

static const json_t *newest_value(const json_t *record)
{
    return json_array_get(json_object_get(record, "values"), 0);
}

/* An agent can have a 401 whenever it likes, so each buys less. */
static int64_t rejectable_from(const json_t *record)
{
    return document_int(newest_value(record), "minted_at_ms") +
           doubling(document_int(record, "rejections"), MINUTE_MS, MAX_REMINT_GAP_MS);
}

/* A restore can bring a version's number round again, but not its time. */
bool record_is_of(const json_t *record, const json_t *row)
{
    return record && row && document_int(record, "version") == document_int(row, "version") &&
           document_int(record, "updated_at_ms") == document_int(row, "updated_at_ms");
}

static bool is_current(const json_t *record, const json_t *row)
{
    return record_is_of(record, row) && json_is_true(json_object_get(record, "is_current"));
}

/* One from the future was minted before the clock was set back, and its expiry means nothing. */
static const json_t *usable_value(const json_t *record, const json_t *row, int64_t now_ms)
{
    const json_t *value = newest_value(record);

    return is_current(record, row) && now_ms < usable_until(value) &&
                   now_ms + MAX_MARGIN_MS >= document_int(value, "minted_at_ms")
               ? value
               : NULL;
}

enum mint_cause record_cause(const json_t *record, const json_t *row, const char *rejected_id,
                             int64_t now_ms)
{
    const json_t *value = usable_value(record, row, now_ms);

    if (!value)
        return MINT_NEEDED;
    if (rejected_id && slice_is(json_slice(json_object_get(value, "id")), rejected_id) &&
        now_ms >= rejectable_from(record))
        return MINT_REJECTED;
    return now_ms >= renew_at(value) ? MINT_RENEWAL : MINT_NOT_DUE;
}

/* Failures. */

const json_t *record_failure(const json_t *record, const json_t *row)
{
    return record_is_of(record, row) ? json_object_get(record, "failure") : NULL;
}

/* Another broker's clock may be a little ahead. Further ahead, this one has been set back. */
bool failure_is_backing_off(const json_t *failure, int64_t now_ms)
{
    return now_ms + MAX_MARGIN_MS >= document_int(failure, "at_ms") &&
           now_ms < document_int(failure, "retry_at_ms");
}

void failure_describe(const json_t *failure, int64_t now_ms, struct err *err)
{
    const struct err_kind *kind = mint_error_named(json_slice(json_object_get(failure, "code")));
    int64_t wait_ms = int64_max(document_int(failure, "retry_at_ms") - now_ms, 1);

    err_set(err, kind ? kind : &ERR_MINT_FAILED, "%s", document_string(failure, "detail"));
    err_set_hint(err, "%s", document_string(failure, "hint"));
    if (kind != &ERR_LOGIN_REQUIRED)
        err->retry_after_seconds = (unsigned)((wait_ms + SECOND_MS - 1) / SECOND_MS);
}

/* Changing it. */

static bool is_worth_masking(const json_t *value, int64_t now_ms)
{
    return now_ms < document_int(value, "expires_at_ms") + MASKED_AFTER_EXPIRY_MS;
}

json_t *record_with_value(const json_t *record, const json_t *row, enum mint_cause cause,
                          const json_t *parts, int64_t expires_at_ms, int64_t now_ms)
{
    const json_t *earlier = json_object_get(record, "values");
    int64_t rejections = cause == MINT_REJECTED ? document_int(record, "rejections") + 1 : 0;
    char id[ID_SIZE];

    id_generate("mnt", id);
    json_t *values =
        json_pack("[{s:s, s:o, s:I, s:I}]", "id", id, "parts", json_deep_copy(parts),
                  "minted_at_ms", (json_int_t)now_ms, "expires_at_ms", (json_int_t)expires_at_ms);
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        const json_t *value = json_array_get(earlier, i);

        if (json_array_size(values) < RECORD_MAX_VALUES &&
            (i == 0 || is_worth_masking(value, now_ms)) &&
            !json_equal(json_object_get(value, "parts"), parts))
            json_append(&values, json_deep_copy(value));
    }
    return json_pack("{s:O, s:O, s:o, s:b, s:I}", "version", json_object_get(row, "version"),
                     "updated_at_ms", json_object_get(row, "updated_at_ms"), "values", values,
                     "is_current", true, "rejections", (json_int_t)rejections);
}

json_t *record_with_failure(const json_t *record, const json_t *row, enum mint_cause cause,
                            const struct err *why, bool is_lasting, int64_t now_ms)
{
    const json_t *values = json_object_get(record, "values");
    int64_t count = document_int(record_failure(record, row), "count") + 1;
    int64_t wait_ms = int64_max(
        doubling(count, SECOND_MS, is_lasting ? MAX_LASTING_BACK_OFF_MS : MAX_BACK_OFF_MS),
        int64_min(why->retry_after_seconds * SECOND_MS, MAX_RETRY_AFTER_MS));
    /* A value outlasts its issuer's bad hour, unless both the upstream and the issuer disown it. */
    bool keeps_value = is_current(record, row) && !(cause == MINT_REJECTED && is_lasting);

    /* clang-format off */
    return json_pack(
        "{s:O, s:O, s:o, s:b, s:I, s:{s:s, s:o, s:o, s:I, s:I, s:I}}",
        "version", json_object_get(row, "version"),
        "updated_at_ms", json_object_get(row, "updated_at_ms"),
        "values", values ? json_deep_copy(values) : json_array(),
        "is_current", keeps_value,
        "rejections", (json_int_t)document_int(record, "rejections"),
        "failure",
            "code", why->kind->code,
            "detail", redact_to_json(slice_of(why->message)),
            "hint", redact_to_json(slice_of(why->hint)),
            "count", (json_int_t)count,
            "at_ms", (json_int_t)now_ms,
            "retry_at_ms", (json_int_t)now_ms + wait_ms);
    /* clang-format on */
}

bool record_is_obsolete(const json_t *record, int64_t now_ms)
{
    return now_ms - DAY_MS > int64_max(document_int(newest_value(record), "expires_at_ms"),
                                       document_int(json_object_get(record, "failure"), "at_ms"));
}

/* Showing it. */

static json_t *terms_of_use(const json_t *record, const json_t *value, const char *narrowing)
{
    int64_t retry_at_ms = document_int(json_object_get(record, "failure"), "retry_at_ms");

    /* clang-format off */
    return json_pack(
        "{s:O, s:s, s:I, s:I, s:I}",
        "id", json_object_get(value, "id"),
        "narrowing", narrowing,
        "until_ms", (json_int_t)usable_until(value),
        "renew_at_ms", (json_int_t)int64_max(renew_at(value), retry_at_ms),
        "rejectable_from_ms", (json_int_t)int64_max(rejectable_from(record), retry_at_ms));
    /* clang-format on */
}

void record_add_to_grant(const json_t *record, const json_t *row, const char *narrowing,
                         int64_t now_ms, json_t **list)
{
    const json_t *values = json_object_get(record, "values");

    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        json_t *use = value == usable_value(record, row, now_ms)
                          ? terms_of_use(record, value, narrowing)
                          : json_null();

        /* The newest is always masked: a source's value is still good when its time is up. */
        if (i == 0 || is_worth_masking(value, now_ms))
            json_append(list, json_pack("{s:O, s:o}", "values", json_object_get(value, "parts"),
                                        "use", use));
    }
}

static const char *state_name(const json_t *failure, const json_t *value, int64_t now_ms)
{
    if (slice_is(json_slice(json_object_get(failure, "code")), ERR_LOGIN_REQUIRED.code))
        return "login_required";
    if (failure)
        return "failing";
    if (!value)
        return "unused";
    return now_ms < usable_until(value) ? "fresh" : "expired";
}

json_t *records_describe(json_t *records, const json_t *row, bool lacks_login, int64_t now_ms)
{
    const json_t *last_value = NULL, *last_failure = NULL;
    const char *narrowing;
    json_t *record;

    json_object_foreach (records, narrowing, record) {
        const json_t *value = is_current(record, row) ? newest_value(record) : NULL;
        const json_t *failure = record_failure(record, row);

        if (document_int(value, "minted_at_ms") > document_int(last_value, "minted_at_ms"))
            last_value = value;
        if (document_int(failure, "at_ms") > document_int(last_failure, "at_ms"))
            last_failure = failure;
    }
    if (document_int(last_failure, "at_ms") < document_int(last_value, "minted_at_ms"))
        last_failure = NULL;

    const char *state = state_name(last_failure, last_value, now_ms);
    if (lacks_login && strcmp(state, "fresh") != 0)
        state = ERR_LOGIN_REQUIRED.code;
    /* clang-format off */
    return json_pack(
        "{s:s, s:o, s:o, s:s?}",
        "state", state,
        "minted_at", document_time(last_value, "minted_at_ms"),
        "expires_at", document_time(last_value, "expires_at_ms"),
        "error", document_string(last_failure, "detail"));
    /* clang-format on */
}
