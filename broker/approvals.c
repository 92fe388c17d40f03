#include "broker/approvals.h"

#include <stdio.h>

#include "broker/document.h"
#include "broker/redact.h"
#include "broker/webhook.h"
#include "common/encoding.h"
#include "store/audit.h"
#include "store/family.h"

#define TEXT_MAX_SIZE MIB

/* These may hold anything private, so they stay out of the audit and of other people's servers. */
#define SEALED_KEYS KEYS("query", "headers", "body_lines")
#define RECORDED_KEYS                                                                              \
    KEYS("kind", "token_id", "subject", "summary", "method", "url", "rule", "scope", "secret")

static json_t *inert_string(struct slice text)
{
    OWNED(buf_free) struct buf escaped = BUF(TEXT_MAX_SIZE);

    terminal_escape(text, &escaped);
    return buf_string(&escaped) ? redact_to_json(buf_slice(&escaped)) : NULL;
}

/* A string, or an array of them. Anything else is not an agent's text, and is copied. */
static json_t *inert(const json_t *value)
{
    if (json_is_string(value))
        return inert_string(json_slice(value));
    if (!json_is_array(value))
        return value ? json_deep_copy(value) : json_null();

    json_t *strings = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_append(&strings, inert_string(json_slice(json_array_get(value, i))));
    return strings;
}

/* As json_append: on failure it releases and nulls *object. */
static void add(json_t **object, const char *key, json_t *value)
{
    if (json_object_set_new(*object, key, value) != 0)
        json_release(object);
}

static void add_inert(json_t **object, const json_t *row, const char *const *keys)
{
    for (; *keys; keys++)
        add(object, *keys, inert(json_object_get(row, *keys)));
}

static void add_present(json_t **object, const json_t *row, const char *const *keys)
{
    for (; *keys; keys++) {
        if (document_has(row, *keys))
            add_inert(object, row, KEYS(*keys));
    }
}

static json_t *inert_lines(const json_t *lines)
{
    OWNED(buf_free) struct buf text = BUF(TEXT_MAX_SIZE);

    if (!lines)
        return json_null();
    for (size_t i = 0; i < json_array_size(lines); i++) {
        if (i > 0)
            buf_add_byte(&text, '\n');
        terminal_escape(json_slice(json_array_get(lines, i)), &text);
    }
    return buf_string(&text) ? redact_to_json(buf_slice(&text)) : NULL;
}

json_t *approval_view(const json_t *row)
{
    json_t *view = json_object();

    add_inert(&view, row, KEYS("id", "state"));
    add_inert(&view, row, RECORDED_KEYS);
    add_inert(&view, row, KEYS("reason", "request_id", "decided_by", "decision_reason"));
    add(&view, "created_at", document_time(row, "created_at_ms"));
    add(&view, "expires_at", document_time(row, "expires_at_ms"));
    add(&view, "decided_at", document_time(row, "decided_at_ms"));
    return view;
}

bool approval_view_whole(struct store_txn *txn, const json_t *row, json_t **out, struct err *err)
{
    OWNED(json_release) json_t *contents = NULL;

    *out = NULL;
    if (!store_approval_contents(txn, row, &contents, err))
        return false;
    *out = approval_view(row);
    add_inert(out, contents, KEYS("query", "headers"));
    add_inert(out, row, KEYS("body_shown", "body_bytes"));
    add(out, "body", inert_lines(json_object_get(contents, "body_lines")));
    return *out || fail_memory(err);
}

static json_t *event_fields(const json_t *row)
{
    json_t *fields = json_pack("{ss}", "approval_id", document_string(row, "id"));

    add_present(&fields, row, RECORDED_KEYS);
    return fields;
}

bool approval_audit(struct store_txn *txn, const char *type, const struct store_actor *actor,
                    const json_t *row, const char *request_id, struct err *err)
{
    json_t *fields = event_fields(row);

    add_present(&fields, row, KEYS("request_id", "decided_by"));
    if (request_id)
        add(&fields, "request_id", inert_string(slice_of(request_id)));
    return store_audit(txn, type, actor, fields, err);
}

bool approval_announce(const struct broker *broker, struct store_txn *txn, const char *type,
                       const char *title, const json_t *row, struct err *err)
{
    OWNED(json_release) json_t *data = event_fields(row);
    bool is_pending = approval_state_of(row) == APPROVAL_PENDING;
    char command[sizeof("locum approval show ") + ID_SIZE];

    add_present(&data, row, KEYS("reason", "decided_by", "decision_reason"));
    add(&data, "expires_at", document_time(row, "expires_at_ms"));
    if (!data)
        return fail_memory(err);
    snprintf(command, sizeof(command), "locum approval show %s", document_string(row, "id"));

    const struct webhook_event event = { .type = type,
                                         .family_id = document_string(row, "family_id"),
                                         .title = title,
                                         .next_step = is_pending ? command : NULL,
                                         .data = data };
    return webhook_queue(broker, txn, &event, err);
}

static bool check_room(struct store_txn *txn, const json_t *row, struct err *err)
{
    struct approval_counts counts;

    if (!store_approval_count(txn, document_string(row, "family_id"),
                              document_string(row, "identity_id"), &counts, err))
        return false;
    if (counts.of_family >= APPROVALS_PER_FAMILY)
        err_set(err, &ERR_TOO_MANY_APPROVALS, "this token's family has %d approvals waiting",
                APPROVALS_PER_FAMILY);
    else if (counts.of_identity >= APPROVALS_PER_IDENTITY)
        err_set(err, &ERR_TOO_MANY_APPROVALS, "this token's issuer has %d approvals waiting",
                APPROVALS_PER_IDENTITY);
    else
        return true;
    return fail_hint(err, "Nobody was asked. Try again when a person has decided some of them.");
}

static bool make_row(const struct broker *broker, const struct approval_filing *filing, json_t *row,
                     struct err *err)
{
    const json_t *token = filing->token;
    int64_t expires_at_ms = clock_wall_ms() + broker->config.approvals.expiry_ms;

    if (!row)
        return fail_memory(err);
    return document_set(row, "kind", json_string(filing->kind), err) &&
           document_set(row, "digest", json_string(filing->digest), err) &&
           document_set(row, "token_id", json_string(document_string(token, "id")), err) &&
           document_set(row, "expires_at_ms", json_integer(expires_at_ms), err) &&
           document_set(row, "family_id", json_string(store_token_root(token)), err) &&
           document_copy(row, token, KEYS("subject", "identity_id"), err);
}

static bool insert(struct store_txn *txn, json_t *row, struct err *err)
{
    OWNED(json_release) json_t *contents = json_object();

    for (const char *const *key = SEALED_KEYS; *key; key++) {
        json_t *value = json_object_get(row, *key);

        if (value && !document_set(contents, *key, json_incref(value), err))
            return false;
        json_object_del(row, *key);
    }
    return store_approval_insert(txn, row, contents, err);
}

bool approval_file(const struct broker *broker, struct store_txn *txn,
                   const struct approval_filing *filing, json_t **out, bool *is_new,
                   struct err *err)
{
    const char *token_id = document_string(filing->token, "id");
    const char *title = strcmp(filing->kind, APPROVAL_KIND_RULE) == 0
                            ? "An agent asks for more access"
                            : "A request is waiting for approval";

    *is_new = false;
    if (!store_approval_find(txn, token_id, filing->digest, out, err))
        return false;
    if (*out)
        return true;

    OWNED(json_release) json_t *row = json_deep_copy(filing->details);
    OWNED(json_release) json_t *reason = inert(json_object_get(row, "reason"));
    const struct store_actor actor = { token_id, json_string_value(reason) };

    if (!make_row(broker, filing, row, err) || !check_room(txn, row, err) ||
        !insert(txn, row, err) ||
        !approval_audit(txn, "approval.requested", &actor, row, NULL, err) ||
        !approval_announce(broker, txn, "approval.requested", title, row, err))
        return false;
    *is_new = true;
    *out = json_incref(row);
    return true;
}
