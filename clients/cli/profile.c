#include "clients/cli/profile.h"

#include <stdlib.h>

#include "common/config.h"

#define VALUE_MAX_LEN (64 * KIB)
#define LIST_MAX_ITEMS 1000

/* A shell would have done so for a flag. */
static void expand_home(const struct flag *flag, struct slice text, struct buf *out)
{
    const char *home = getenv("HOME");
    bool is_path = strcmp(flag->value, "PATH") == 0;

    if (is_path && home && (slice_is(text, "~") || slice_starts(text, S("~/")))) {
        buf_add_string(out, home);
        text = slice_skip(text, 1);
    }
    buf_add(out, text);
}

static bool add_value(struct call *call, const struct flag *flag, const json_t *value,
                      struct arena *arena, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(VALUE_MAX_LEN);

    if (json_is_string(value))
        expand_home(flag, json_slice(value), &text);
    else if (json_is_number(value))
        buf_printf(&text, "%.15g", json_number_value(value));
    else
        return fail(err, &ERR_INVALID, "'%s' must be %s", flag->name,
                    flag->type == FLAG_LIST ? "a list of strings" : "a string or a number");
    if (!buf_ok(&text))
        return fail(err, &ERR_INVALID, "'%s' is too long", flag->name);

    const char *kept = arena_string(arena, buf_slice(&text));
    return kept ? call_add_flag(call, flag, kept, err) : fail_memory(err);
}

static bool add_setting(struct call *call, const char *key, const json_t *value,
                        struct arena *arena, struct err *err)
{
    const struct flag *flag = flag_find(call->command->flags, slice_of(key));

    if (!flag) {
        err_set(err, &ERR_INVALID, "unknown key '%.64s'", key);
        return fail_hint(err, "The keys are the flags of 'locum run', without their dashes.");
    }
    if (strcmp(key, "profile") == 0 || strcmp(key, "no-sandbox") == 0 ||
        strcmp(key, "oidc-token-file") == 0) {
        err_set(err, &ERR_INVALID, "'%s' cannot be saved", key);
        return fail_hint(err, "Give --%s on the command line.", key);
    }
    if (json_is_null(value) || (flag->type != FLAG_LIST && call_flag(call, key)))
        return true;
    if (flag->type == FLAG_SWITCH) {
        if (!json_is_boolean(value))
            return fail(err, &ERR_INVALID, "'%s' must be true or false", key);
        return json_is_false(value) || call_add_flag(call, flag, NULL, err);
    }
    if (flag->type != FLAG_LIST || !json_is_array(value))
        return add_value(call, flag, value, arena, err);
    if (json_array_size(value) > LIST_MAX_ITEMS)
        return fail(err, &ERR_INVALID, "'%s' has more than %d items", key, LIST_MAX_ITEMS);
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!add_value(call, flag, json_array_get(value, i), arena, err))
            return false;
    }
    return true;
}

static bool add_settings(struct call *call, json_t *profile, struct arena *arena, struct err *err)
{
    const char *key;
    json_t *value;

    if (!json_is_object(profile))
        return fail(err, &ERR_INVALID, "it must be an object, as in {\"scope\": [\"github\"]}");
    json_object_foreach (profile, key, value) {
        if (!add_setting(call, key, value, arena, err))
            return false;
    }
    return true;
}

static bool refuse_unknown(json_t *profiles, const char *file, struct err *err)
{
    OWNED(buf_free) struct buf names = BUF(200);
    const char *name;
    json_t *profile;

    json_object_foreach (profiles, name, profile)
        buf_printf(&names, "%s%s", names.len ? ", " : "", name);
    err_set(err, &ERR_NOT_FOUND, "%s has no profile of that name", file);
    if (names.len == 0)
        return fail_hint(err,
                         "Add it there: {\"profiles\": {\"NAME\": {\"scope\": [\"SCOPE\"]}}}.");
    return fail_hint(err, "It has: %.*s%s.", SLICE_ARG(buf_slice(&names)),
                     buf_ok(&names) ? "" : " and more");
}

bool profile_apply(struct call *call, struct arena *arena, struct err *err)
{
    OWNED(paths_free) struct paths paths = { 0 };
    OWNED(config_free) struct config config = { 0 };
    const char *name = call_text(call, "profile");

    if (!name)
        return true;
    if (!paths_find(&paths, err) || !config_load(&paths, &config, err))
        return false;

    json_t *profile = json_object_get(config.profiles, name);
    if (!profile)
        return refuse_unknown(config.profiles, paths.config_file, err);
    return add_settings(call, profile, arena, err) ||
           fail_context(err, "%s: profiles: %s", paths.config_file, name);
}
