/* The injectors that serve this store, through any of its brokers. */
#include <stdio.h>

#include "broker/api/handlers.h"
#include "broker/redact.h"
#include "store/grant.h"

static json_t *text_or_null(const char *text)
{
    return text[0] ? redact_to_json(slice_of(text)) : json_null();
}

static const char *state_of(const struct injector_row *row, int64_t counter, int64_t silent_below)
{
    if (row->flushed < silent_below)
        return "silent";
    if (row->problem[0])
        return "failing";
    return row->applied < counter ? "behind" : "serving";
}

/* null: any scope, or an enrolment that only another broker has. */
static json_t *scopes_of(const struct enrolments *enrolments, const char *name)
{
    for (size_t i = 0; i < enrolments->count; i++) {
        const struct enrolment *enrolment = &enrolments->items[i];

        if (strcmp(enrolment->name, name) != 0 || !enrolment->scopes)
            continue;
        json_t *names = json_array();
        for (size_t k = 0; k < enrolment->scope_count; k++)
            json_append(&names, json_string(enrolment->scopes[k]));
        return names;
    }
    return json_null();
}

static json_t *view_of(const struct broker *broker, const struct injector_row *row,
                       const char *state)
{
    /* clang-format off */
    return json_pack("{ss so ss so so so so so}",
        "name", row->id.name,
        "instance", text_or_null(row->id.instance),
        "state", state,
        "problem", text_or_null(row->problem),
        "address", text_or_null(row->address),
        "version", text_or_null(row->version),
        "scopes", scopes_of(&broker->config.link.injectors, row->id.name),
        "joined_at", row->joined_at_ms ? time_to_json(row->joined_at_ms) : json_null());
    /* clang-format on */
}

static bool has_name(const struct injector_rows *rows, const char *name)
{
    for (size_t i = 0; i < rows->count; i++) {
        if (strcmp(rows->items[i].id.name, name) == 0)
            return true;
    }
    return false;
}

/* With SQLite it has no row. */
static void add_own(const struct broker *broker, const struct lease_status *status, json_t **items)
{
    struct injector_row row = { .id.name = OWN_INJECTOR_NAME, .version = LOCUM_VERSION };

    if (!broker->config.injector.serves || store_is_shared(broker->store))
        return;
    memcpy(row.problem, status->problem, sizeof(row.problem));
    json_append(items, view_of(broker, &row, state_of(&row, 0, 0)));
}

static void add_absent(const struct broker *broker, const struct injector_rows *rows,
                       json_t **items)
{
    const struct enrolments *enrolments = &broker->config.link.injectors;

    for (size_t i = 0; i < enrolments->count; i++) {
        struct injector_row row = { 0 };

        snprintf(row.id.name, sizeof(row.id.name), "%s", enrolments->items[i].name);
        if (!has_name(rows, row.id.name))
            json_append(items, view_of(broker, &row, "absent"));
    }
}

bool injectors_list(struct call *call, struct err *err)
{
    OWNED(store_end) struct store_txn *txn = NULL;
    OWNED(injector_rows_free) struct injector_rows rows = { 0 };
    const struct broker *broker = call->broker;
    struct lease_status status;

    /* An idle injector writes nothing, so a flush is how to learn that it is still there. */
    bool all_answered = lease_flush(broker->lease);
    lease_status(broker->lease, &status);
    if (!call_read(call, &txn, err) || !store_injectors(txn, &rows, err))
        return false;

    OWNED(json_release) json_t *items = json_array();
    add_own(broker, &status, &items);
    int64_t silent_below = all_answered ? 0 : status.silent_below;
    for (size_t i = 0; i < rows.count; i++) {
        const struct injector_row *row = &rows.items[i];

        json_append(&items, view_of(broker, row, state_of(row, store_counter(txn), silent_below)));
    }
    add_absent(broker, &rows, &items);
    return call_reply_page(call, items, err);
}
