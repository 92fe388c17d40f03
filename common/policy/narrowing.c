#include "common/policy/narrowing.h"

#include <sodium.h>

#include "common/policy/issuer_names.h"

#define POLICY_MAX_LEN 2048 /* STS's limit on a session policy */

static const char *const KEYS[] = { "repositories", "permissions", "policy", "scopes", NULL };
static const char *const LEVELS[] = { "read", "write", "admin", NULL };

static void sort_words(json_t *words)
{
    for (size_t end = json_array_size(words); end > 1; end--) {
        for (size_t i = 1; i < end; i++) {
            json_t *left = json_array_get(words, i - 1), *right = json_array_get(words, i);

            if (strcmp(json_string_value(left), json_string_value(right)) > 0) {
                json_incref(left);
                json_array_set(words, i - 1, right);
                json_array_set_new(words, i, left);
            }
        }
    }
}

static bool parse_scopes(const json_t *given, json_t **out, struct err *err)
{
    static const struct setting words = { .name = "scopes", .type = SETTING_WORDS };

    if (!setting_parse(&words, given, out, err))
        return false;
    sort_words(*out);
    return true;
}

static bool is_name(struct slice name)
{
    for (size_t i = 0; i < name.len; i++) {
        if (!ascii_is_alnum(name.ptr[i]) && !ascii_in(name.ptr[i], "-_."))
            return false;
    }
    return name.len > 0 && !slice_is(name, ".") && !slice_is(name, "..");
}

static bool check_repository(struct slice name, struct slice first, struct err *err)
{
    struct slice owner = slice_take_until(&name, '/');

    if (!is_name(owner) || !is_name(name) || slice_ends(name, S(".git"))) {
        err_set(err, &ERR_INVALID, "each of 'repositories' must be OWNER/NAME");
        return fail_hint(err, "Write it like acme/app, with no host, '*' or '.git'.");
    }
    if (!slice_equal_nocase(owner, slice_take_until(&first, '/'))) {
        err_set(err, &ERR_INVALID, "'repositories' must have one owner, as an installation has");
        return fail_hint(err, "Add a scope for each owner.");
    }
    return true;
}

static bool parse_repositories(const json_t *given, json_t **out, struct err *err)
{
    static const struct setting words = { .name = "repositories", .type = SETTING_WORDS };
    OWNED(json_release) json_t *names = NULL;
    OWNED(json_release) json_t *lowered = json_array();

    if (!setting_parse(&words, given, &names, err))
        return false;
    for (size_t i = 0; i < json_array_size(names); i++) {
        struct slice name = json_slice(json_array_get(names, i));
        char lower[SETTING_MAX_LEN];

        if (!check_repository(name, json_slice(json_array_get(names, 0)), err))
            return false;
        for (size_t j = 0; j < name.len; j++)
            lower[j] = (char)ascii_lower(name.ptr[j]);
        json_append(&lowered, json_stringn(lower, name.len));
    }
    if (!lowered)
        return fail_memory(err);
    /* Again, for names that differed only in case. */
    if (!setting_parse(&words, lowered, out, err))
        return false;
    sort_words(*out);
    return true;
}

static bool parse_permissions(const json_t *given, json_t **out, struct err *err)
{
    static const struct setting fields = { .name = "permissions", .type = SETTING_FIELDS };
    const char *name = NULL;
    json_t *level = NULL;
    size_t index = 0;

    if (json_object_size(given) == 0) {
        err_set(err, &ERR_INVALID, "'permissions' must name at least one");
        return fail_hint(err, "Write it like {\"contents\": \"read\"}.");
    }
    if (!setting_parse(&fields, given, out, err))
        return false;
    json_object_foreach (*out, name, level) {
        if (!json_get_choice(*out, name, LEVELS, &index, err))
            return fail_context(err, "permissions");
    }
    return true;
}

static bool parse_policy(const json_t *given, json_t **out, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(POLICY_MAX_LEN);
    const json_t *statement = json_object_get(given, "Statement");

    if (json_array_size(statement) == 0 && json_object_size(statement) == 0) {
        err_set(err, &ERR_INVALID, "'policy' must be an IAM policy: an object with a 'Statement'");
        return fail_hint(err, "Give the document alone, as IAM's policy editor shows it.");
    }
    json_write(given, &text);
    if (!buf_ok(&text) && !text.overflowed)
        return fail_memory(err);
    if (!buf_ok(&text)) {
        err_set(err, &ERR_INVALID, "'policy' is over STS's limit of %d bytes without its spaces",
                POLICY_MAX_LEN);
        return fail_hint(err, "Shorten it with wildcards, or put the rest in the role's policy.");
    }
    *out = json_deep_copy(given);
    return *out || fail_memory(err);
}

bool narrowing_parse(const json_t *given, json_t **out, struct err *err)
{
    static bool (*const parsers[])(const json_t *, json_t **,
                                   struct err *) = { parse_repositories, parse_permissions,
                                                     parse_policy, parse_scopes };
    OWNED(json_release) json_t *narrowing = json_object();

    *out = NULL;
    if (given && !json_check_keys(given, KEYS, err))
        return false;
    /* An empty list is refused, since an issuer would read it as no narrowing at all. */
    for (size_t i = 0; i < COUNT(parsers); i++) {
        const json_t *text = json_object_get(given, KEYS[i]);
        OWNED(json_release) json_t *value = NULL;

        if (!text || json_is_null(text))
            continue;
        if (!parsers[i](text, &value, err))
            return false;
        if (json_object_set(narrowing, KEYS[i], value) != 0)
            return fail_memory(err);
    }
    if (json_object_size(narrowing) > 0)
        *out = json_incref(narrowing);
    return true;
}

static bool kind_takes(const struct secret *secret, const char *key)
{
    for (const char *const *own = kind_of(secret->kind)->narrowing; own && *own; own++) {
        if (strcmp(*own, key) == 0)
            return true;
    }
    return false;
}

static bool has_word(const json_t *words, struct slice word)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        if (slice_equal(json_slice(json_array_get(words, i)), word))
            return true;
    }
    return false;
}

static bool covers_word(const json_t *words, struct slice word)
{
    return has_word(words, word) ||
           (has_word(words, S(GOOGLE_CLOUD_SCOPE)) && google_scope_is_clouds(word));
}

/* Widening a secret takes its value again, so a scope must not be able to. */
static bool check_scopes(const json_t *wanted, const struct secret *secret, struct err *err)
{
    const json_t *own = json_object_get(secret->mint, "scopes");

    for (size_t i = 0; own && i < json_array_size(wanted); i++) {
        struct slice scope = json_slice(json_array_get(wanted, i));

        if (!covers_word(own, scope)) {
            err_set(err, &ERR_INVALID, "'%.*s' is not among the scopes of the secret '%s'",
                    SLICE_ARG(slice_head(scope, 200)), secret->name);
            return fail_hint(err,
                             "`locum secret show %s` lists them. To change them, rotate it with "
                             "--set scopes=A,B.",
                             secret->name);
        }
    }
    return true;
}

/* One that the installation lacks is left out of the token, so a misspelling would not show. */
static bool check_permissions(json_t *permissions, struct err *err)
{
    const char *name = NULL;
    json_t *level = NULL;

    json_object_foreach (permissions, name, level) {
        const char *meant = github_permission_like(slice_of(name));

        if (meant && strcmp(meant, name) != 0) {
            err_set(err, &ERR_INVALID, "GitHub has no permission '%s'", name);
            return fail_hint(err, "Write %s.", meant);
        }
    }
    return true;
}

bool narrowing_check_keys(const json_t *narrowing, const struct secret *secret, struct err *err)
{
    for (const char *const *key = KEYS; *key; key++) {
        if (!json_object_get(narrowing, *key) || (secret && kind_takes(secret, *key)))
            continue;
        if (secret)
            err_set(err, &ERR_INVALID, "the %s secret '%s' cannot be narrowed by '%s'",
                    kind_of(secret->kind)->name, secret->name, *key);
        else
            err_set(err, &ERR_INVALID, "a scope without a secret has nothing to narrow");
        return fail_hint(err, "Repositories and permissions are for github-app, a policy for aws, "
                              "and scopes for google and oauth. --allow narrows any secret.");
    }
    return true;
}

bool narrowing_check(const json_t *narrowing, const struct secret *secret, struct err *err)
{
    if (!narrowing_check_keys(narrowing, secret, err))
        return false;
    if (!narrowing || !secret)
        return true;
    if (secret->kind == KIND_AWS && !secret_setting(secret, "role_arn")) {
        err_set(err, &ERR_INVALID, "a policy narrows a role, and the secret '%s' has none",
                secret->name);
        return fail_hint(err, "Give it one with --set role_arn=ARN, or narrow with --allow.");
    }
    if (secret_uses_refresh_token(secret)) {
        err_set(err, &ERR_INVALID, "the scopes of the secret '%s' are fixed by its login",
                secret->name);
        return fail_hint(err, "Add a second secret with fewer scopes, or narrow with --allow.");
    }
    return check_permissions(json_object_get(narrowing, "permissions"), err) &&
           check_scopes(json_object_get(narrowing, "scopes"), secret, err);
}

static bool words_within(const json_t *inner, const json_t *outer)
{
    for (size_t i = 0; outer && i < json_array_size(inner); i++) {
        if (!covers_word(outer, json_slice(json_array_get(inner, i))))
            return false;
    }
    return inner || !outer;
}

/* From 1; 0 for none. */
static size_t rank_of(const json_t *level)
{
    size_t rank = COUNT(LEVELS) - 1;

    while (rank > 0 && !slice_is(json_slice(level), LEVELS[rank - 1]))
        rank--;
    return rank;
}

static bool permissions_within(json_t *inner, const json_t *outer)
{
    const char *name = NULL;
    json_t *level = NULL;

    json_object_foreach (inner, name, level) {
        if (outer && rank_of(level) > rank_of(json_object_get(outer, name)))
            return false;
    }
    return inner || !outer;
}

bool narrowing_within(const json_t *inner, const json_t *outer)
{
    const json_t *policy = json_object_get(outer, "policy");

    return words_within(json_object_get(inner, "repositories"),
                        json_object_get(outer, "repositories")) &&
           words_within(json_object_get(inner, "scopes"), json_object_get(outer, "scopes")) &&
           permissions_within(json_object_get(inner, "permissions"),
                              json_object_get(outer, "permissions")) &&
           (!policy || json_equal(json_object_get(inner, "policy"), policy));
}

static int hash_bytes(const char *bytes, size_t len, void *state)
{
    return crypto_generichash_update(state, (const uint8_t *)bytes, len);
}

bool narrowing_digest(const json_t *narrowing, char out[NARROWING_DIGEST_SIZE])
{
    uint8_t hash[NARROWING_DIGEST_SIZE / 2];
    crypto_generichash_state state;

    out[0] = '\0';
    if (!narrowing)
        return true;
    if (crypto_generichash_init(&state, NULL, 0, sizeof(hash)) != 0 ||
        json_dump_callback(narrowing, hash_bytes, &state, JSON_COMPACT | JSON_SORT_KEYS) != 0 ||
        crypto_generichash_final(&state, hash, sizeof(hash)) != 0)
        return false;
    sodium_bin2hex(out, NARROWING_DIGEST_SIZE, hash, sizeof(hash));
    return true;
}
