#include "clients/cli/edit.h"

#include "clients/cli/mint.h"
#include "clients/cli/request.h"
#include "clients/cli/trust.h"
#include "clients/daemon.h"
#include "clients/output.h"

#define ENTRY_MAX_LEN (64 * KIB)

enum edit {
    EDIT_NONE,
    EDIT_CLEAR,
    EDIT_REPLACE,
    EDIT_ADD,
    EDIT_REMOVE
};

static enum edit edit_of(const struct given_flag *given, const struct editable_list *list)
{
    struct slice name = slice_of(given->flag->name);
    enum edit edit = EDIT_REPLACE;

    if (flag_is(given, "clear"))
        return strcmp(given->text, list->flag) == 0 ? EDIT_CLEAR : EDIT_NONE;
    if (slice_take_prefix(&name, S("add-")))
        edit = EDIT_ADD;
    else if (slice_take_prefix(&name, S("remove-")))
        edit = EDIT_REMOVE;
    return slice_is(name, list->flag) ? edit : EDIT_NONE;
}

static bool has_edit(const struct call *call, const struct editable_list *list, enum edit edit)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        if (edit_of(&call->flags[i], list) == edit)
            return true;
    }
    return false;
}

static bool starts_afresh(const struct call *call, const struct editable_list *list)
{
    return has_edit(call, list, EDIT_REPLACE) || has_edit(call, list, EDIT_CLEAR);
}

static bool adjusts(const struct call *call, const struct editable_list *list)
{
    return has_edit(call, list, EDIT_ADD) || has_edit(call, list, EDIT_REMOVE);
}

static bool check_flags(const struct call *call, const struct editable_list *lists, struct err *err)
{
    bool changes = false;

    for (const struct editable_list *list = lists; list->flag; list++) {
        if (starts_afresh(call, list) && adjusts(call, list))
            return fail(err, &ERR_USAGE,
                        "--add-%s and --remove-%s cannot go with a flag that replaces that list",
                        list->flag, list->flag);
    }
    for (size_t i = 0; i < call->flag_count; i++) {
        const struct given_flag *given = &call->flags[i];

        changes = changes || !(flag_is(given, "json") || flag_is(given, "reason") ||
                               flag_is(given, "if-version"));
    }
    return changes || fail(err, &ERR_USAGE, "no flag says what to change");
}

/* The index of the entry, or the size of the list. */
static size_t find_entry(const json_t *entries, struct slice text)
{
    size_t i = 0;

    while (i < json_array_size(entries) &&
           !slice_equal(json_slice(json_array_get(entries, i)), text))
        i++;
    return i;
}

static bool apply_edit(const struct given_flag *given, const struct editable_list *list,
                       json_t *entries, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(ENTRY_MAX_LEN);
    enum edit edit = edit_of(given, list);
    size_t index;

    if (edit == EDIT_NONE || edit == EDIT_CLEAR)
        return true;
    if (!list->spell)
        buf_add_string(&text, given->text);
    else if (!list->spell(slice_of(given->text), &text, err))
        return fail_context(err, "--%s", given->flag->name);
    if (!buf_ok(&text))
        return fail(err, &ERR_TOO_LARGE, "the value of --%s is too long", given->flag->name);

    index = find_entry(entries, buf_slice(&text));
    if (edit != EDIT_REMOVE)
        return index < json_array_size(entries) ||
               json_array_append_new(entries, json_stringn((char *)text.ptr, text.len)) == 0 ||
               fail_memory(err);
    if (json_array_remove(entries, index) == 0)
        return true;
    err_set(err, &ERR_INVALID, "'%.*s' is not in the %s list", SLICE_ARG(buf_slice(&text)),
            list->flag);
    return fail_hint(err, "Nothing was changed. The 'show' command lists the entries.");
}

static bool add_list(const struct call *call, const struct editable_list *list,
                     const json_t *before, json_t *patch, struct err *err)
{
    const json_t *current = json_object_get(before, list->key);
    bool afresh = starts_afresh(call, list);
    json_t *entries;

    if (!afresh && !adjusts(call, list))
        return true;
    entries = afresh || !json_is_array(current) ? json_array() : json_deep_copy(current);
    if (!member_set(patch, list->key, entries, err))
        return false;
    for (size_t i = 0; i < call->flag_count; i++) {
        if (!apply_edit(&call->flags[i], list, entries, err))
            return false;
    }
    return true;
}

/* The limit that a --clear names, or NULL. */
static const struct flag *cleared_limit(const struct call *call, const struct given_flag *given)
{
    const struct flag *flag =
        flag_is(given, "clear") ? flag_find(call->command->flags, slice_of(given->text)) : NULL;

    return flag && flag->key ? flag : NULL;
}

static bool clear_limits(const struct call *call, json_t *patch, struct err *err)
{
    for (size_t i = 0; i < call->flag_count; i++) {
        const struct flag *limit = cleared_limit(call, &call->flags[i]);

        if (limit && call_flag(call, limit->name))
            return fail(err, &ERR_USAGE, "--%s cannot go with --clear %s", limit->name,
                        limit->name);
        if (limit && !member_set(patch, limit->key, json_null(), err))
            return false;
    }
    return true;
}

/* Prints the entries of list that others lacks. */
static void print_missing(char sign, const char *label, const json_t *list, const json_t *others)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct slice entry = json_slice(json_array_get(list, i));

        if (find_entry(others, entry) == json_array_size(others))
            print_line("  %c %s %.*s", sign, label, SLICE_ARG(entry));
    }
}

static void print_changes(const struct call *call, const struct editable_list *lists,
                          const json_t *before, const json_t *after)
{
    for (const struct editable_list *list = lists; list->flag; list++) {
        const json_t *old = json_object_get(before, list->key);
        const json_t *new = json_object_get(after, list->key);

        print_missing('-', list->flag, old, new);
        print_missing('+', list->flag, new, old);
    }
    for (size_t i = 0; i < call->flag_count; i++) {
        const struct given_flag *given = &call->flags[i];
        const struct flag *limit = cleared_limit(call, given);
        const char *key = given->flag->key;

        if (limit && !json_is_null(json_object_get(before, limit->key)))
            print_line("  - %s", limit->name);
        if (key && !flag_is(given, "if-version") && json_object_get(after, key) &&
            !json_equal(json_object_get(before, key), json_object_get(after, key)))
            print_line("  = %s %s", given->flag->name, given->text);
    }
}

bool request_edit(const struct call *call, const char *collection, const char *noun,
                  const struct editable_list *lists, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *patch = NULL;
    OWNED(json_release) json_t *before = NULL;
    OWNED(json_release) json_t *after = NULL;
    const char *name = call->arguments[0];
    json_t *version;

    if (!check_flags(call, lists, err) || !call_members(call, &patch, err) ||
        !clear_limits(call, patch, err) || !daemon_connect(&api, err) ||
        !api_call_item(&api, "GET", collection, name, NULL, NULL, &before, err) ||
        !mint_add_narrowing(call, before, patch, err) || !trust_add_flags(call, before, patch, err))
        return false;
    for (const struct editable_list *list = lists; list->flag; list++) {
        if (!add_list(call, list, before, patch, err))
            return false;
    }
    /* Whole lists are sent, which would otherwise undo an edit made since they were read. */
    version = json_object_get(before, "version");
    if (!call_flag(call, "if-version") && !member_set(patch, "version", json_incref(version), err))
        return false;
    if (!api_call_item(&api, "PATCH", collection, name, NULL, patch, &after, err))
        return false;

    if (!printed_as_json(call, after)) {
        print_line("Edited %s %s.", noun, name);
        print_changes(call, lists, before, after);
        mint_print_changes(before, after);
        trust_print_change(before, after);
        print_lines("", text_of(after, "notice"));
    }
    return true;
}
