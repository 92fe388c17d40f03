#include "clients/cli/request.h"

#include "clients/cli/names.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/id.h"

#define PAGE_SIZE 1000

bool printed_as_json(const struct call *call, const json_t *answer)
{
    if (call->json)
        print_json(answer);
    return call->json;
}

bool request_send(const struct call *call, const char *method, const char *path, json_t **answer,
                  struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *members = NULL;

    if (!call_members(call, &members, err) || !daemon_connect(&api, err))
        return false;
    api.timeout_ms = 0; /* some of these work through the whole store */
    return api_call(&api, method, path, members, answer, err);
}

bool request_create(const struct call *call, const char *collection, json_t **answer,
                    struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *members = NULL;

    return call_members(call, &members, err) &&
           member_set(members, "name", json_string(call->arguments[0]), err) &&
           daemon_connect(&api, err) && api_call(&api, "POST", collection, members, answer, err);
}

bool request_item(const struct call *call, const char *method, const char *collection,
                  const char *action, json_t **answer, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *members = NULL;

    return call_members(call, &members, err) && daemon_connect(&api, err) &&
           api_call_item(&api, method, collection, call->arguments[0], action, members, answer,
                         err);
}

static bool print_page(const struct call *call, struct table *table, const json_t *items,
                       struct err *err)
{
    if (!json_is_array(items))
        return fail(err, &ERR_INTERNAL, "the broker's answer has no items");
    if (!call->json)
        table_print_rows(table, items);
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);

        if (call->json)
            print_json(item);
        if (json_is_true(json_object_get(item, "damaged")))
            print_warning(
                "%s %s was changed outside Locum, and is refused: remove it, or restore a backup",
                text_of(item, "id"), text_of(item, "name"));
    }
    return output_flush(err);
}

bool request_list(const struct call *call, const char *collection, const struct field *columns,
                  const char *when_empty, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *query = NULL;
    const struct given_flag *limit = call_flag(call, "limit");
    int64_t wanted = limit ? limit->number : INT64_MAX, found = 0;
    struct table table = { .columns = columns };

    if (!call_members(call, &query, err) || !daemon_connect(&api, err))
        return false;
    while (found < wanted) {
        OWNED(json_release) json_t *page = NULL;
        int64_t left = wanted - found;
        json_t *next;

        if (!member_set(query, "limit", json_integer(left < PAGE_SIZE ? left : PAGE_SIZE), err) ||
            !api_call(&api, "GET", collection, query, &page, err) ||
            !print_page(call, &table, json_object_get(page, "items"), err))
            return false;
        found += (int64_t)json_array_size(json_object_get(page, "items"));
        next = json_object_get(page, "next");
        if (!next || json_is_null(next))
            break;
        if (!member_set(query, "cursor", json_incref(next), err))
            return false;
    }
    if (found > 0)
        return true;
    if (!call->json)
        print_lines("", when_empty);
    if (!output_flush(err))
        return false;
    names_check_filters(call);
    return true;
}

bool request_show(const struct call *call, const char *collection, const struct field *fields,
                  struct err *err)
{
    OWNED(json_release) json_t *item = NULL;

    if (!request_item(call, "GET", collection, NULL, &item, err))
        return false;
    if (!printed_as_json(call, item))
        print_fields(fields, item);
    return true;
}

bool request_remove(const struct call *call, const char *collection, const char *noun,
                    struct err *err)
{
    static const struct field consequences[] = {
        { "  Scopes removed", "scopes", NULL },
        { "  Tokens revoked", "tokens_revoked", NULL },
        { 0 },
    };
    OWNED(json_release) json_t *answer = NULL;

    if (!request_item(call, "DELETE", collection, NULL, &answer, err))
        return false;
    if (!printed_as_json(call, answer)) {
        print_line("Removed %s %s.", noun, call->arguments[0]);
        print_fields(consequences, answer);
    }
    return true;
}

bool check_token_id(const char *id, struct err *err)
{
    if (!id || slice_starts(slice_of(id), S("tok_")))
        return true;
    err_set(err, &ERR_INVALID, "that is not a token's id");
    return fail_hint(err, "An id starts with 'tok_', and 'locum token list' shows it. The string "
                          "that starts with '" TOKEN_PREFIX "' is secret.");
}
