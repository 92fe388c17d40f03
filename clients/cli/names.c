#include "clients/cli/names.h"

#include <stdio.h>

#include "clients/api.h"
#include "clients/cli/nearest.h"
#include "clients/cli/table.h"
#include "clients/output.h"
#include "common/id.h"
#include "common/json_memory.h"

#define CALL_TIMEOUT_MS 2000
#define PAGE_SIZE 1000
#define MAX_PAGES 10
#define NAME_SIZE 256

struct name_kind {
    const char *noun; /* also the group of its commands */
    const char *collection;
    const char *key, *note_key;
    const char *state; /* of those worth offering; NULL: all */
};

static const struct name_kind SECRETS = { "secret", "/v1/secrets", "name", "kind", NULL };
static const struct name_kind SCOPES = { "scope", "/v1/scopes", "name", "secret", NULL };
static const struct name_kind PRESETS = { "preset", "/v1/presets", "name", "description", NULL };
static const struct name_kind IDENTITIES = { "identity", "/v1/identities", "name", "role", NULL };
static const struct name_kind CANARIES = { "canary", "/v1/canaries", "name", "preset", NULL };
static const struct name_kind SESSIONS = { "session", "/v1/sessions", "id", "name", NULL };
static const struct name_kind TOKENS = { "token", "/v1/tokens", "id", "subject", "active" };
static const struct name_kind APPROVALS = { "approval", "/v1/approvals", "id", "summary",
                                            "pending" };

static const struct name_kind *const kinds[] = {
    &SECRETS, &SCOPES, &PRESETS, &IDENTITIES, &CANARIES, &SESSIONS, &TOKENS, &APPROVALS,
};

static bool is_by_id(const struct name_kind *kind)
{
    return strcmp(kind->key, "id") == 0;
}

const struct name_kind *names_of_flag(const struct flag *flag)
{
    if (strcmp(flag->name, "oauth-scope") == 0)
        return NULL;
    if (slice_is(slice_of(flag->value), "ID"))
        return &TOKENS;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (slice_equal_nocase(slice_of(flag->value), slice_of(kinds[i]->noun)))
            return kinds[i];
    }
    return NULL;
}

const struct name_kind *names_of_argument(const struct command *command)
{
    struct slice argument = slice_of(command->arguments[0]);

    if (slice_ends(slice_of(command->name), S(" add"))) /* a new name may pick a preset */
        return command_in_group(command, "secret") || command_in_group(command, "canary") ? &PRESETS
                                                                                          : NULL;
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (command_in_group(command, kinds[i]->noun) &&
            slice_contains(argument, is_by_id(kinds[i]) ? S("ID") : S("NAME")))
            return kinds[i];
    }
    return NULL;
}

/* A name goes on to a shell, so nothing else that a broker sends may pass for one. */
static void add_name(const char *name, const char *note, json_t **names)
{
    struct err ignored;

    if (name_check("name", slice_of(name), true, &ignored))
        json_append(names, json_pack("[ss]", name, note));
}

static json_t *fetch_list(const struct api *api, const struct name_kind *kind)
{
    OWNED(json_release)
    json_t *query = json_pack_whole("{s:i, s:s*}", "limit", PAGE_SIZE, "state", kind->state);
    OWNED(json_release) json_t *names = json_array();
    struct err ignored;

    for (int pages = is_by_id(kind) ? 1 : MAX_PAGES; pages > 0; pages--) {
        OWNED(json_release) json_t *page = NULL;
        json_t *item;
        size_t i;

        if (!query || !api_call(api, "GET", kind->collection, query, &page, &ignored))
            return NULL;
        json_array_foreach (json_object_get(page, "items"), i, item)
            add_name(text_of(item, kind->key), text_of(item, kind->note_key), &names);
        if (!text_of(page, "next")[0])
            break;
        if (!member_set(query, "cursor", json_string(text_of(page, "next")), &ignored))
            return NULL;
    }
    return json_incref(names);
}

static json_t *own_scopes(const json_t *caller)
{
    json_t *names = json_array(), *scope;
    size_t i;

    json_array_foreach (json_object_get(caller, "scopes"), i, scope)
        add_name(json_string_value(scope), "", &names);
    return names;
}

json_t *names_fetch(const struct name_kind *kind)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *caller = NULL;
    struct err ignored;

    if (api_key_is_piped() || !api_open(&api, &ignored))
        return NULL;
    api.timeout_ms = CALL_TIMEOUT_MS;
    if (kind == &SCOPES && api.url) {
        if (!api_call(&api, "GET", "/v1/whoami", NULL, &caller, &ignored))
            return NULL;
        if (strcmp(text_of(caller, "role"), "agent") == 0)
            return own_scopes(caller);
    }
    return fetch_list(&api, kind);
}

/* False if typed exists, or nothing is like it. */
static bool find_meant(const struct name_kind *kind, struct slice typed, char out[NAME_SIZE])
{
    OWNED(json_release) json_t *names = names_fetch(kind);
    struct nearest nearest = { .typed = typed };

    for (size_t i = 0; i < json_array_size(names); i++)
        nearest_offer(&nearest, json_slice(json_array_get(json_array_get(names, i), 0)));
    return nearest.distance > 0 && slice_to_string(nearest.best, out, NAME_SIZE);
}

static void suggest(const struct name_kind *kind, struct slice typed, struct err *err)
{
    char meant[NAME_SIZE], hint[sizeof err->hint];

    if (!find_meant(kind, typed, meant))
        return;
    memcpy(hint, err->hint, sizeof hint);
    err_set_hint(err, "Did you mean '%s'?%s%s", meant, hint[0] ? " " : "", hint);
}

/* The name may have come from a policy file or a profile, so the message is the place to look. */
static bool suggest_after(const char *phrase, const struct name_kind *kind, struct err *err)
{
    char opening[64];

    snprintf(opening, sizeof opening, "%s %s '", phrase, kind->noun);
    struct slice rest = slice_of(strstr(err->message, opening));

    if (!slice_take_prefix(&rest, slice_of(opening)))
        return false;
    suggest(kind, slice_take_until(&rest, '\''), err);
    return true;
}

void names_suggest(struct err *err)
{
    for (size_t i = 0; i < COUNT(kinds); i++) {
        if (!is_by_id(kinds[i]) && suggest_after("there is no", kinds[i], err))
            return;
    }
    suggest_after("may not use the", &SCOPES, err);
}

void names_suggest_preset(const char *typed, struct err *err)
{
    suggest(&PRESETS, slice_of(typed), err);
}

void names_check_filters(const struct call *call)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        const struct given_flag *given = &call->flags[i];
        const struct name_kind *kind = names_of_flag(given->flag);
        char meant[NAME_SIZE];

        if (kind && !is_by_id(kind) && find_meant(kind, slice_of(given->text), meant))
            print_note("No %s has that name now. Did you mean --%s %s?", kind->noun,
                       given->flag->name, meant);
    }
}
