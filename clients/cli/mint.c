#include "clients/cli/mint.h"

#include "clients/cli/input.h"
#include "clients/cli/request.h"
#include "clients/output.h"
#include "common/id.h"

#define LINE_MAX_LEN (128 * KIB)

void planned_free(struct planned *planned)
{
    json_release(&planned->settings);
}

/* Makes the object at key if need be. NULL without memory. */
static json_t *member_object(json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)) &&
        json_object_set_new(object, key, json_object()) != 0)
        return NULL;
    return json_object_get(object, key);
}

/* An empty text is null, which unsets. */
static bool set_once(json_t *object, struct slice name, struct slice text, const char *flag,
                     struct err *err)
{
    char key[NAME_MAX_LEN + 1];

    if (name.len == 0 || !slice_to_string(name, key, sizeof(key)))
        return fail(err, &ERR_USAGE, "--%s takes KEY=VALUE", flag);
    if (json_object_get(object, key))
        return fail(err, &ERR_USAGE, "--%s is given twice for one key", flag);
    return member_set(object, key,
                      text.len ? json_stringn((const char *)text.ptr, text.len) : json_null(),
                      err) ||
           fail(err, &ERR_USAGE, "--%s takes UTF-8 text", flag);
}

/* The key is not quoted: it may be a value that ends in '='. */
static bool refuse_key(const struct kind *kind, struct slice key, struct err *err)
{
    OWNED(buf_free) struct buf names = BUF(sizeof(err->hint));

    if (slice_ends(key, S("secret")) || slice_ends(key, S("_token")) ||
        slice_ends(key, S("_key")) || slice_is(key, "access_key_id")) {
        err_set(err, &ERR_USAGE,
                "--set is for what is no secret, and a value is never an argument");
        return fail_hint(err, "Type it at the prompt, or pipe it in. If that was a real one, clear "
                              "it from your shell's history.");
    }
    if (!kind->settings->name) {
        err_set(err, &ERR_USAGE, "a static secret has no settings for --set");
        return fail_hint(err, "Choose its kind with --kind: oauth, google, github-app or aws.");
    }
    for (const struct setting *setting = kind->settings; setting->name; setting++)
        buf_printf(&names, "%s%s%s", names.len ? ", " : "", setting->name,
                   setting->type == SETTING_FIELDS ? ".NAME" : "");
    err_set(err, &ERR_USAGE, "a --set names no setting of the kind %s", kind->name);
    return fail_hint(err, "Write --set KEY=VALUE, with one of: %.*s.",
                     SLICE_ARG(buf_slice(&names)));
}

static bool add_setting(const struct kind *kind, struct slice text, json_t *given, struct err *err)
{
    bool has_value = slice_has(text, '=');
    struct slice field = slice_take_until(&text, '='), name = slice_take_until(&field, '.');
    const struct setting *setting = setting_find(kind->settings, name);

    if (!has_value || !setting || (field.len > 0 && setting->type != SETTING_FIELDS))
        return refuse_key(kind, name, err);
    if (field.len > 0)
        return set_once(member_object(given, setting->name), field, text, "set", err);
    if (setting->type == SETTING_WORDS && text.len > 0)
        return member_append(given, setting->name, json_stringn((const char *)text.ptr, text.len),
                             err) ||
               fail(err, &ERR_USAGE, "--set cannot add that to '%s'", setting->name);
    return set_once(given, name, text, "set", err);
}

static bool choose_kind(const struct call *call, const json_t *base, enum secret_kind *out,
                        struct err *err)
{
    const char *name = call_flag(call, "kind") ? call_text(call, "kind") : text_of(base, "kind");

    return kind_find(name[0] ? slice_of(name) : S("static"), out, err);
}

bool mint_add_settings(const struct call *call, const json_t *base, json_t *request,
                       struct planned *out, struct err *err)
{
    const json_t *inherited = json_object_get(base, "mint");
    OWNED(json_release) json_t *merged = inherited ? json_deep_copy(inherited) : json_object();
    enum secret_kind base_kind = KIND_STATIC;

    if (!merged)
        return fail_memory(err);
    if (!choose_kind(call, base, &out->kind, err) ||
        (text_of(base, "kind")[0] &&
         !kind_find(slice_of(text_of(base, "kind")), &base_kind, err)) ||
        (base && !kind_check_preset(out->kind, base_kind, text_of(base, "name"), err)))
        return false;
    for (size_t i = 0; i < call->flag_count; i++) {
        if (flag_is(&call->flags[i], "set") &&
            !add_setting(kind_of(out->kind), slice_of(call->flags[i].text),
                         member_object(request, "mint"), err))
            return false;
    }
    /* Most of Google's settings come with the value. */
    return setting_merge(merged, json_object_get(request, "mint"), err) &&
           setting_parse_all(kind_of(out->kind)->settings, merged, &out->settings, err) &&
           (out->kind == KIND_GOOGLE || kind_check_settings(out->kind, out->settings, err));
}

static bool add_word(const char *key, const char *text, json_t *narrowing, struct err *err)
{
    return member_append(narrowing, key, json_string(text), err) ||
           fail(err, &ERR_USAGE, "'%s' takes UTF-8 text", key);
}

static bool add_permission(const char *key, const char *text, json_t *narrowing, struct err *err)
{
    struct slice level = slice_of(text), name = slice_take_until(&level, '=');

    if (level.len == 0)
        return fail(err, &ERR_USAGE, "--permission takes NAME=LEVEL, as in contents=read");
    return set_once(member_object(narrowing, key), name, level, "permission", err);
}

static bool add_policy(const char *key, const char *path, json_t *narrowing, struct err *err)
{
    OWNED(json_release) json_t *policy = NULL;

    return input_read_json(path, "--policy names a file that holds an IAM policy in JSON.", &policy,
                           err) &&
           member_set(narrowing, key, json_incref(policy), err);
}

static const struct narrowing_flag {
    const char *name, *key;
    bool (*add)(const char *key, const char *text, json_t *narrowing, struct err *err);
} narrowing_flags[] = {
    { "repository", "repositories", add_word },
    { "permission", "permissions", add_permission },
    { "policy", "policy", add_policy },
    { "oauth-scope", "scopes", add_word },
};

bool mint_add_narrowing(const struct call *call, const json_t *before, json_t *request,
                        struct err *err)
{
    const json_t *present = json_object_get(before, "mint");
    OWNED(json_release) json_t *narrowing = present ? json_deep_copy(present) : json_object();
    bool changed = false;

    if (!narrowing)
        return fail_memory(err);
    for (size_t i = 0; i < COUNT(narrowing_flags); i++) {
        const struct narrowing_flag *flag = &narrowing_flags[i];
        bool given = call_flag(call, flag->name), cleared = call_has(call, "clear", flag->name);

        if (given && cleared)
            return fail(err, &ERR_USAGE, "--%s cannot go with --clear %s", flag->name, flag->name);
        if (given || cleared)
            json_object_del(narrowing, flag->key);
        changed = changed || given || cleared;
        for (size_t k = 0; k < call->flag_count; k++) {
            if (flag_is(&call->flags[k], flag->name) &&
                !flag->add(flag->key, call->flags[k].text, narrowing, err))
                return false;
        }
    }
    return !changed || member_set(request, "mint", json_incref(narrowing), err);
}

/* A list as --set takes it, and a policy as JSON. */
static void add_line(const char *key, const char *field, const json_t *value, json_t **lines)
{
    OWNED(buf_free) struct buf line = BUF(LINE_MAX_LEN);

    buf_printf(&line, "%s%s%s=", key, field[0] ? "." : "", field);
    for (size_t i = 0; i < json_array_size(value); i++)
        buf_printf(&line, "%s%.*s", i ? "," : "", SLICE_ARG(json_slice(json_array_get(value, i))));
    if (json_is_string(value))
        buf_add(&line, json_slice(value));
    else if (!json_is_array(value))
        json_write(value, &line);
    json_append(lines, json_string(buf_string(&line)));
}

/* Caller owns it. */
static json_t *lines_of(const json_t *view)
{
    json_t *lines = json_array(), *value = NULL, *inner = NULL;
    const char *key = NULL, *field = NULL;

    json_object_foreach (json_object_get(view, "mint"), key, value) {
        if (!json_is_object(value) || strcmp(key, "policy") == 0) {
            add_line(key, "", value, &lines);
            continue;
        }
        json_object_foreach (value, field, inner)
            add_line(key, field, inner, &lines);
    }
    if (!lines)
        output_note_no_memory();
    return lines;
}

void mint_spell_out(json_t *view)
{
    if (json_object_set_new(view, "mint_lines", lines_of(view)) != 0)
        output_note_no_memory();
}

bool mint_show(const struct call *call, const char *collection, const struct field *fields,
               struct err *err)
{
    OWNED(json_release) json_t *item = NULL;

    if (!request_item(call, "GET", collection, NULL, &item, err))
        return false;
    if (!printed_as_json(call, item)) {
        mint_spell_out(item);
        print_fields(fields, item);
    }
    return true;
}

static void print_missing(char sign, const json_t *lines, const json_t *others)
{
    for (size_t i = 0; i < json_array_size(lines); i++) {
        bool found = false;

        for (size_t k = 0; k < json_array_size(others); k++)
            found = found || json_equal(json_array_get(lines, i), json_array_get(others, k));
        if (!found)
            print_line("  %c %s", sign, json_string_value(json_array_get(lines, i)));
    }
}

void mint_print_changes(const json_t *before, const json_t *after)
{
    OWNED(json_release) json_t *old = lines_of(before);
    OWNED(json_release) json_t *new = lines_of(after);

    print_missing('-', old, new);
    print_missing('+', new, old);
}

void format_mint_state(const json_t *state, struct buf *out)
{
    buf_add_string(out, text_of(state, "state"));
    if (text_of(state, "expires_at")[0] && strcmp(text_of(state, "state"), "fresh") == 0) {
        buf_add_string(out, " until ");
        format_time(json_object_get(state, "expires_at"), out);
    }
    if (text_of(state, "error")[0])
        buf_printf(out, ": %s", text_of(state, "error"));
}
