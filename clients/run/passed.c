#include "clients/run/passed.h"

#include <stdlib.h>
#include <unistd.h>

#include "clients/match.h"
#include "clients/output.h"
#include "clients/view/identity.h"

/* Who the user is, how to talk to them, and where their toolchains are. */
/* clang-format off */
static const char *const allowed_names[] = {
    "PATH", "USER", "LOGNAME", "SHELL", "TZ", "LANG", "LANGUAGE",
    /* Not every LC_ variable: OpenSSH forwards them, so people send other things that way. */
    "LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC", "LC_TIME",
    "TERM", "COLORTERM", "NO_COLOR", "EDITOR", "VISUAL", "PAGER", "CI",
    "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "RBENV_ROOT", "RUSTUP_HOME", "VIRTUAL_ENV",
    "VOLTA_HOME",
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL",
};
/* clang-format on */

static struct slice name_of(const char *variable)
{
    return slice_make(variable, strcspn(variable, "="));
}

bool passed_check(const char *variable, struct err *err)
{
    struct slice name = name_of(variable);
    bool valid = name.len > 0 && !ascii_is_digit(name.ptr[0]);

    for (size_t i = 0; i < name.len; i++)
        valid = valid && (ascii_is_alnum(name.ptr[i]) || name.ptr[i] == '_');
    if (!valid)
        return fail(err, &ERR_INVALID, "it takes NAME or NAME=VALUE, with a variable's name");
    if (environment_reserves(name) || slice_is(name, "HOME") || slice_is(name, "PWD")) {
        err_set(err, &ERR_INVALID, "Locum decides %.*s in the sandbox", SLICE_ARG(name));
        return fail_hint(err, "Leave it out.");
    }
    return true;
}

static bool is_allowed(struct slice name)
{
    for (size_t i = 0; i < COUNT(allowed_names); i++) {
        if (slice_is(name, allowed_names[i]))
            return true;
    }
    return false;
}

/* A name alone takes this process's value, if it has one. */
static bool add_variable(struct environment *environment, const char *variable, struct err *err)
{
    const char *equals = strchr(variable, '=');
    const char *name = arena_string(&environment->arena, name_of(variable));

    if (!name)
        return fail_memory(err);

    const char *value = equals ? equals + 1 : getenv(name);
    return !value || environment_set(environment, name, slice_of(value), err);
}

static bool gather(const struct word_list *variables, struct environment *out, struct err *err)
{
    for (char *const *item = environ; *item; item++) {
        if (is_allowed(name_of(*item)) && !add_variable(out, *item, err))
            return false;
    }
    for (size_t i = 0; i < variables->count; i++) {
        if (!add_variable(out, variables->items[i], err))
            return false;
    }
    return true;
}

static const struct match *match_of(const struct matches *matches, size_t text)
{
    for (size_t i = 0; i < matches->count; i++) {
        if (matches->items[i].text == text)
            return &matches->items[i];
    }
    return NULL;
}

static bool keep_harmless(const struct environment *gathered, const struct matches *matches,
                          const json_t *token, struct environment *out, struct err *err)
{
    for (size_t i = 0; i < gathered->count; i++) {
        struct slice name = name_of(gathered->items[i]);
        const struct match *match = match_of(matches, i);
        bool gets_placeholder =
            json_object_getn(json_object_get(token, "env"), (const char *)name.ptr, name.len);

        if (!match && !add_variable(out, gathered->items[i], err))
            return false;
        if (match && !gets_placeholder)
            print_warning("%.*s holds the secret '%s', so the command does not get it",
                          SLICE_ARG(name), match->secret);
    }
    return true;
}

static bool set_git(const struct git_identity *identity, const struct matches *matches,
                    size_t first_text, struct environment *out, struct err *err)
{
    for (size_t i = 0; i < GIT_IDENTITY_KEYS; i++) {
        if (identity->values[i] && !match_of(matches, first_text + i) &&
            !environment_add_git_setting(out, slice_of(git_identity_keys[i]),
                                         slice_of(identity->values[i]), err))
            return false;
    }
    /* Git cannot record a branch's upstream, since the repository's configuration is read-only. */
    return environment_add_git_setting(out, S("push.default"), S("current"), err) &&
           environment_add_git_setting(out, S("branch.autoSetupMerge"), S("false"), err);
}

bool passed_collect(const struct api *api, const json_t *token, const struct word_list *variables,
                    const struct view *view, struct environment *out, struct err *err)
{
    OWNED(environment_free) struct environment gathered = { 0 };
    OWNED(matches_free) struct matches matches = { 0 };
    const struct view_workspace *workspace = view_workspace(view);
    struct git_identity identity;

    *out = (struct environment){ 0 };
    if (!gather(variables, &gathered, err))
        return false;
    git_identity_find(view, &gathered.arena, &identity);

    size_t count = gathered.count + GIT_IDENTITY_KEYS;
    struct slice *values = arena_alloc(&gathered.arena, count, sizeof *values);
    if (!values)
        return fail_memory(err);
    for (size_t i = 0; i < gathered.count; i++)
        values[i] = slice_of(strchr(gathered.items[i], '=') + 1);
    for (size_t i = 0; i < GIT_IDENTITY_KEYS; i++)
        values[gathered.count + i] = slice_of(identity.values[i]);
    return (!api_may_match(api) || matches_find(api, values, count, &matches, err)) &&
           keep_harmless(&gathered, &matches, token, out, err) &&
           environment_set(out, "HOME", slice_of(workspace->home), err) &&
           environment_set(out, "PWD", slice_of(workspace->folder), err) &&
           set_git(&identity, &matches, gathered.count, out, err);
}
