/* A policy file with the narrowest scopes that cover what a token and its descendants did. */
#include <stdio.h>

#include "broker/api/handlers.h"
#include "broker/api/masking.h"
#include "broker/api/scopes.h"
#include "broker/api/suggestion.h"
#include "broker/api/tokens.h"
#include "broker/redact.h"
#include "common/policy/decide.h"
#include "common/policy/token_endpoint.h"
#include "store/audit.h"
#include "store/family.h"

#define SUFFIX_MAX_LEN 32
#define LEFT_OUT_SHOWN 20
#define SHOWN_PATH_MAX_LEN 600

struct survey {
    struct call *call;
    struct store_txn *txn;
    json_t *lineage;         /* the rows of the token and its ancestors */
    json_t *held;            /* the rows of their scopes */
    json_t *child_scopes;    /* the rows of its descendants' scopes, by id */
    json_t *child_approvals; /* their `approve` rules, as keys */
    json_t *token_ids;       /* its own, and its descendants' */
    struct suggestion suggestions[POLICY_MAX_SCOPES + 1];
    size_t count;
    int64_t allowed, refused, left_out;
    bool scopes_changed;
    json_t *notes;
};

static void survey_free(struct survey *survey)
{
    store_end(&survey->txn);
    json_release(&survey->lineage);
    json_release(&survey->held);
    json_release(&survey->child_scopes);
    json_release(&survey->child_approvals);
    json_release(&survey->token_ids);
    json_release(&survey->notes);
    for (size_t i = 0; i < survey->count; i++)
        suggestion_free(&survey->suggestions[i]);
}

/* Takes text. */
static bool add_note(struct survey *survey, json_t *text, struct err *err)
{
    OWNED(json_release) json_t *note = text;

    return strings_add(survey->notes, json_string_value(note), err);
}

static const json_t *find_held(const struct survey *survey, const char *id)
{
    for (size_t i = 0; i < json_array_size(survey->held); i++) {
        const json_t *scope = json_array_get(survey->held, i);

        if (slice_is(json_slice(json_object_get(scope, "id")), id))
            return scope;
    }
    return NULL;
}

static bool add_held(struct survey *survey, json_t *token, struct err *err)
{
    const json_t *ids = json_object_get(token, "scope_ids");

    if (json_array_append(survey->lineage, token) != 0)
        return fail_memory(err);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        json_t *scope = NULL;

        if (find_held(survey, id))
            continue;
        if (!store_get(survey->txn, STORE_SCOPE, id, &scope, err)) {
            if (err->kind != &ERR_NOT_FOUND)
                return false;
            survey->scopes_changed = true;
            continue;
        }
        survey->scopes_changed |=
            document_int(scope, "updated_at_ms") > document_int(token, "issued_at_ms");
        if (json_array_append_new(survey->held, scope) != 0)
            return fail_memory(err);
    }
    return true;
}

static bool add_child_scope(struct survey *survey, const char *id, struct err *err)
{
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *scope = NULL;

    if (find_held(survey, id) || json_object_get(survey->child_scopes, id))
        return true;
    if (!store_get(survey->txn, STORE_SCOPE, id, &row, err)) {
        survey->scopes_changed = true;
        return err->kind == &ERR_NOT_FOUND;
    }
    if (!scope_view(NULL, row, &scope, err))
        return false;

    const json_t *rules = json_object_get(scope, "approve");
    for (size_t i = 0; i < json_array_size(rules); i++) {
        if (!document_set(survey->child_approvals, json_string_value(json_array_get(rules, i)),
                          json_true(), err))
            return false;
    }
    return document_set(survey->child_scopes, id, json_incref(row), err);
}

static bool add_descendant(struct survey *survey, const json_t *token, struct err *err)
{
    const json_t *ids = json_object_get(token, "scope_ids");

    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (!add_child_scope(survey, json_string_value(json_array_get(ids, i)), err))
            return false;
    }
    return strings_add(survey->token_ids, document_string(token, "id"), err);
}

static bool find_family(struct survey *survey, struct err *err)
{
    OWNED(json_release) json_t *token = NULL;
    OWNED(json_release) json_t *ancestors = NULL;
    OWNED(json_release) json_t *descendants = NULL;

    if (!token_find(survey->call, survey->txn, survey->call->name, &token, err) ||
        !store_token_ancestors(survey->txn, token, &ancestors, err) ||
        !store_token_descendants(survey->txn, token, &descendants, err) ||
        !add_held(survey, token, err) ||
        !strings_add(survey->token_ids, document_string(token, "id"), err))
        return false;
    for (size_t i = 0; i < json_array_size(ancestors); i++) {
        if (!add_held(survey, json_array_get(ancestors, i), err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(descendants); i++) {
        if (!add_descendant(survey, json_array_get(descendants, i), err))
            return false;
    }
    return true;
}

/* secret_id is NULL for plain egress. *out is NULL if that secret is gone. */
static bool find_suggestion(struct survey *survey, const char *secret_id, struct suggestion **out,
                            struct err *err)
{
    OWNED(json_release) json_t *secret = NULL;

    for (*out = survey->suggestions; *out < survey->suggestions + survey->count; ++*out) {
        if (slice_is(slice_of(secret_id), (*out)->secret ? (*out)->secret->id : ""))
            return true;
    }
    *out = NULL;
    if (survey->count == COUNT(survey->suggestions))
        return true;
    if (secret_id && !store_get(survey->txn, STORE_SECRET, secret_id, &secret, err))
        return err->kind == &ERR_NOT_FOUND;
    *out = &survey->suggestions[survey->count++];
    return suggestion_start(secret, survey->held, survey->child_approvals, *out, err);
}

static bool leave_out(struct survey *survey, const json_t *event, struct err *err)
{
    struct slice path = json_slice(json_object_get(event, "path"));

    survey->left_out++;
    if (json_array_size(survey->notes) >= LEFT_OUT_SHOWN)
        return true;
    /* Whole or not at all: part of a stored value would not be masked. */
    return add_note(survey,
                    json_sprintf("left out: %.*s %.*s%.*s",
                                 SLICE_ARG(json_slice(json_object_get(event, "method"))),
                                 SLICE_ARG(json_slice(json_object_get(event, "host"))),
                                 SLICE_ARG(path.len > SHOWN_PATH_MAX_LEN ? S("/...") : path)),
                    err);
}

static bool cover(struct survey *survey, const json_t *event, bool *covered, struct err *err)
{
    OWNED(deed_free) struct deed deed = { 0 };
    const char *scope_id = document_string(event, "scope_id");
    const json_t *held = find_held(survey, scope_id);
    const json_t *scope = held ? held : json_object_get(survey->child_scopes, scope_id);
    const char *secret_id = document_string(event, "secret_id");
    struct suggestion *suggestion = NULL;

    if (!document_has(event, "rule"))
        return find_suggestion(survey, NULL, &suggestion, err) &&
               (!suggestion || suggestion_add_tunnel(suggestion, event, covered, err));

    /* A record names no secret where another credential went in its place. */
    bool foreign =
        !secret_id && slice_is(json_slice(json_object_get(scope, "foreign_credentials")), "pass");
    if (!find_suggestion(survey, foreign ? document_string(scope, "secret_id") : secret_id,
                         &suggestion, err))
        return false;
    if (!suggestion)
        return true;
    suggestion->pass_foreign |= foreign;
    suggestion_note_scope(suggestion, scope);
    return deed_read(event, suggestion->secret, &deed, err) &&
           suggestion_add(suggestion, &deed, covered, err);
}

static bool visit_request(void *context, struct slice line, struct err *err)
{
    OWNED(json_release) json_t *event = NULL;
    struct survey *survey = context;
    bool covered = false;

    if (!json_parse(line, &event, err))
        return false;
    if (!slice_is(json_slice(json_object_get(event, "decision")), "allow")) {
        survey->refused +=
            slice_is(json_slice(json_object_get(event, "code")), ERR_SCOPE_DENIED.code);
        return true;
    }
    if (slice_is(json_slice(json_object_get(event, "rule")), RULE_ANSWERED_LOCALLY))
        return true;
    survey->allowed++;
    return cover(survey, event, &covered, err) && (covered || leave_out(survey, event, err));
}

static bool read_requests(struct survey *survey, struct err *err)
{
    for (size_t i = 0; i < json_array_size(survey->token_ids); i++) {
        const char *id = json_string_value(json_array_get(survey->token_ids, i));
        const struct audit_query query = { .equals = {
                                               [AUDIT_TYPE] = "request", [AUDIT_TOKEN_ID] = id } };
        int64_t next = 0;

        if (!store_audit_search(survey->txn, &query, visit_request, survey, &next, err))
            return false;
    }
    return true;
}

/* An agent may have put a stored value in a path, and this file is bound for version control. */
static bool drop_stored_values(struct survey *survey, json_t *rules, struct err *err)
{
    OWNED(json_release) json_t *masked = NULL;

    if (!mask_strings(survey->call, rules, json_array_size(rules), &masked, err))
        return false;
    for (size_t i = json_array_size(rules); i-- > 0;) {
        const json_t *shown = json_array_get(masked, i);

        if (json_equal(shown, json_array_get(rules, i)))
            continue;
        survey->left_out++;
        if (!add_note(survey, json_sprintf("left out: %s", json_string_value(shown)), err))
            return false;
        json_array_remove(rules, i);
    }
    return true;
}

static bool add_entry(struct survey *survey, const struct suggestion *suggestion,
                      const char *suffix, json_t *scopes, struct err *err)
{
    OWNED(json_release) json_t *entry = NULL;
    OWNED(json_release) json_t *kept_whole = json_array();
    const char *stem = suggestion->secret ? suggestion->secret->name : "";
    char name[NAME_MAX_LEN + 1];

    if (!suggestion_entry(suggestion, kept_whole, &entry, err))
        return false;
    for (const char *const *key = KEYS("allow", "approve", "tunnel"); *key; key++) {
        if (!drop_stored_values(survey, json_object_get(entry, *key), err))
            return false;
    }
    for (size_t i = 0; i < json_array_size(kept_whole); i++) {
        if (!add_note(survey,
                      json_sprintf("the rule '%s' is kept whole: too many different requests "
                                   "used it to list them",
                                   json_string_value(json_array_get(kept_whole, i))),
                      err))
            return false;
    }
    if (suggestion->narrowings_differ &&
        !add_note(survey,
                  json_sprintf("the scopes on '%s' narrow it in different ways, and 'mint' is that "
                               "of '%s' alone: split the scope, or widen it",
                               stem, document_string(suggestion->widest, "name")),
                  err))
        return false;
    /* An id stands in for a name that leaves no room. */
    if (strlen(stem) + 1 + strlen(suffix) > NAME_MAX_LEN)
        stem = suggestion->secret->id;
    snprintf(name, sizeof(name), "%s%s%s", stem, stem[0] ? ":" : "", suffix);
    return document_set(scopes, name, json_incref(entry), err);
}

static bool add_counts(struct survey *survey, bool complete, struct err *err)
{
    return (survey->allowed ||
            add_note(survey,
                     json_string("the audit has no request that this token was allowed to make; "
                                 "one is recorded when it ends"),
                     err)) &&
           (!survey->left_out ||
            add_note(survey,
                     json_sprintf("%lld of the requests are not covered: no rule can name just "
                                  "those, or their secret no longer goes there",
                                  (long long)survey->left_out),
                     err)) &&
           (!survey->refused ||
            add_note(survey,
                     json_sprintf("%lld of the requests were refused, and still would be",
                                  (long long)survey->refused),
                     err)) &&
           (!survey->scopes_changed ||
            add_note(survey,
                     json_string("the token's scopes have changed since it was issued: check "
                                 "'approve', 'deny' and the ceilings, which are today's"),
                     err)) &&
           (complete || add_note(survey,
                                 json_string("the injector did not deliver its latest records, so "
                                             "some requests may be missing"),
                                 err));
}

bool token_suggest(struct call *call, struct err *err)
{
    OWNED(survey_free)
    struct survey survey = {
        .call = call,
        .lineage = json_array(),
        .held = json_array(),
        .child_scopes = json_object(),
        .child_approvals = json_object(),
        .token_ids = json_array(),
        .notes = json_array(),
    };
    OWNED(json_release) json_t *scopes = json_object();
    OWNED(json_release) json_t *notes = NULL;
    const char *suffix = "suggested";

    if (!json_get_string(call->query, "name", &suffix, err) ||
        !redact_refuse("the name", slice_of(suffix), err) ||
        !name_check("scope", slice_of(suffix), false, err))
        return false;
    if (strlen(suffix) > SUFFIX_MAX_LEN)
        return fail(err, &ERR_INVALID, "the name is longer than %d characters", SUFFIX_MAX_LEN);

    bool complete = lease_flush(call->broker->lease);
    if (!call_read(call, &survey.txn, err) || !find_family(&survey, err) ||
        !read_requests(&survey, err))
        return false;
    store_end(&survey.txn);
    for (size_t i = 0; i < survey.count; i++) {
        for (size_t k = 0; k < json_array_size(survey.lineage); k++)
            suggestion_note_ceiling(&survey.suggestions[i], json_array_get(survey.lineage, k));
        if (!add_entry(&survey, &survey.suggestions[i], suffix, scopes, err))
            return false;
    }
    return add_counts(&survey, complete, err) &&
           mask_strings(call, survey.notes, json_array_size(survey.notes), &notes, err) &&
           call_reply(call, 200,
                      json_pack("{s{sO} sO}", "policy", "scopes", scopes, "notes", notes), err);
}
