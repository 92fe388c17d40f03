#include "clients/cli/trust.h"

#include "clients/cli/table.h"
#include "clients/output.h"
#include "common/textfile.h"

#define JWKS_MAX_SIZE (256 * KIB)
#define LINE_MAX_LEN (2 * MIB)

static bool add_claim(json_t *trust, const char *text, struct err *err)
{
    const char *equals = strchr(text, '=');
    json_t *claims = json_object_get(trust, "claims");
    char name[KIB];

    if (!equals || !slice_to_string(slice_make(text, (size_t)(equals - text)), name, sizeof name))
        return fail(err, &ERR_USAGE, "write it as NAME=VALUE");
    if (!claims && !member_set(trust, "claims", claims = json_object(), err))
        return false;

    json_t *earlier = json_object_get(claims, name);
    if (!earlier)
        return member_set(claims, name, json_string(equals + 1), err);
    return (json_is_array(earlier) || member_set(claims, name, json_pack("[O]", earlier), err)) &&
           member_append(claims, name, json_string(equals + 1), err);
}

static bool add_jwks(json_t *trust, const char *path, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(JWKS_MAX_SIZE);
    json_t *set = NULL;

    return textfile_read(path, &text, err) && json_parse(buf_slice(&text), &set, err) &&
           member_set(trust, "jwks", set, err);
}

static bool add_flag(json_t *trust, const struct given_flag *given, struct err *err)
{
    if (flag_is(given, "oidc-issuer"))
        return member_set(trust, "issuer", json_string(given->text), err);
    if (flag_is(given, "oidc-audience"))
        return member_set(trust, "audience", json_string(given->text), err);
    if (flag_is(given, "oidc-claim"))
        return add_claim(trust, given->text, err);
    if (flag_is(given, "oidc-job-claim"))
        return member_append(trust, "job_claims", json_string(given->text), err);
    return add_jwks(trust, given->text, err);
}

static bool is_trust_flag(const char *name)
{
    return slice_starts(slice_of(name), S("oidc-"));
}

bool trust_add_flags(const struct call *call, const json_t *before, json_t *request,
                     struct err *err)
{
    const json_t *present = json_object_get(before, "oidc");
    OWNED(json_release) json_t *trust = present ? json_deep_copy(present) : json_object();
    bool changed = false;

    for (size_t i = 0; i < call->flag_count; i++) {
        const struct given_flag *given = &call->flags[i];
        const char *name = flag_is(given, "clear") ? given->text : given->flag->name;

        changed = changed || is_trust_flag(name);
        if (strcmp(name, "oidc-claim") == 0)
            json_object_del(trust, "claims");
        else if (strcmp(name, "oidc-job-claim") == 0)
            json_object_del(trust, "job_claims");
        else if (strcmp(name, "oidc-jwks") == 0)
            json_object_del(trust, "jwks");
    }
    for (size_t i = 0; i < call->flag_count; i++) {
        const struct given_flag *given = &call->flags[i];

        if (is_trust_flag(given->flag->name) && !add_flag(trust, given, err))
            return fail_context(err, "--%s", given->flag->name);
    }
    return !changed || member_set(request, "oidc", json_incref(trust), err);
}

void format_trust(const json_t *trust, struct buf *out)
{
    const json_t *keys = json_object_get(json_object_get(trust, "jwks"), "keys");
    const json_t *job_claims = json_object_get(trust, "job_claims");
    const char *name;
    json_t *values;

    if (!json_is_object(trust))
        return;
    buf_printf(out, "%s for %s", text_of(trust, "issuer"), text_of(trust, "audience"));
    json_object_foreach (json_object_get(trust, "claims"), name, values) {
        buf_printf(out, ", %s=", name);
        format_plain(values, out);
    }
    for (size_t i = 0; i < json_array_size(job_claims); i++)
        buf_printf(out, "%s %.*s", i ? "" : "; a job for each",
                   SLICE_ARG(json_slice(json_array_get(job_claims, i))));
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *id = text_of(json_array_get(keys, i), "kid");

        buf_printf(out, "%s %s", i ? "" : "; keys", id[0] ? id : "(unnamed)");
    }
}

static void print_trust(char sign, const json_t *trust)
{
    OWNED(buf_free) struct buf text = BUF(LINE_MAX_LEN);

    format_trust(trust, &text);
    if (!buf_ok(&text))
        output_note_no_memory();
    print_line("  %c oidc %.*s", sign, SLICE_ARG(buf_slice(&text)));
}

void trust_print_change(const json_t *before, const json_t *after)
{
    const json_t *old = json_object_get(before, "oidc"), *new = json_object_get(after, "oidc");

    if (old && new && !json_equal(old, new)) {
        print_trust('-', old);
        print_trust('+', new);
    }
}
