#include "broker/api/sources.h"

#include "broker/api/scopes.h"
#include "broker/api/secrets.h"
#include "broker/definition.h"
#include "broker/redact.h"
#include "broker/source.h"

#define STORE_KEYS KEYS("id", "version", "created_at_ms", "updated_at_ms")

/* Caller owns *out, whatever the result. */
static bool define(const struct source *source, const struct presets *presets,
                   const struct preset **preset, struct secret **out, struct err *err)
{
    if (!redact_refuse("the name", slice_of(source->name), err) ||
        !secrets_choose_preset(presets, source->definition, source->name, preset, err) ||
        !secrets_check_hosts(source->definition, *preset, err) ||
        !definition_build(source->definition, *preset, NULL, out, err))
        return false;
    (*out)->source = source->file ? "file" : "command";
    if (!secret_uses_refresh_token(*out))
        return true;
    err_set(err, &ERR_INVALID, "a refresh token changes with use, and a source cannot be written");
    return fail_hint(err, "Keep it in the store, with 'locum secret add'.");
}

static bool has_value_named(const struct secret *secret, const char *name)
{
    const char *const *stored = kind_of(secret->kind)->stored;

    for (size_t i = 0; stored ? stored[i] != NULL : i < secret->part_count; i++) {
        if (strcmp(name, stored ? stored[i] : secret->parts[i].name) == 0)
            return true;
    }
    return false;
}

static bool check_fields(const struct source *source, const struct secret *secret, struct err *err)
{
    const char *const *stored = kind_of(secret->kind)->stored;
    const char *name = NULL;
    json_t *path = NULL;

    json_object_foreach (source->fields, name, path) {
        if (has_value_named(secret, name))
            continue;
        err_set(err, &ERR_INVALID, "fields: the secret has no value '%.64s'", name);
        return fail_hint(err, "The secret's name for it comes first, as in {\"%s\": \"data.key\"}.",
                         stored ? stored[0] : secret->parts[0].name);
    }
    return true;
}

static bool check_source(struct source *source, const struct presets *presets, struct err *err)
{
    OWNED(secret_free) struct secret *secret = NULL;
    const struct preset *preset = NULL;

    if (!define(source, presets, &preset, &secret, err) || !check_fields(source, secret, err))
        return false;
    source->declared = source_comparable(secret);
    return source->declared || fail_memory(err);
}

bool sources_check(struct broker *broker, struct err *err)
{
    OWNED(presets_free) struct presets presets = { 0 };
    const struct sources *sources = &broker->config.sources;

    if (sources->count > 0 && !presets_read(broker->paths.config_dir, &presets, err))
        return false;
    for (size_t i = 0; i < sources->count; i++) {
        if (!check_source(&sources->items[i], &presets, err))
            return fail_context(err, "%s: sources: %s", broker->paths.config_file,
                                sources->items[i].name);
    }
    return true;
}

/* For auditors to see. A command's arguments are left out, since they may hold a credential. */
static bool describe_source(const struct source *source, json_t *row, struct err *err)
{
    return document_set(row, "source_path",
                        redact_to_json(slice_of(source->file ? source->file : source->command[0])),
                        err) &&
           document_set(row, "source_ttl_seconds", json_integer(source->ttl_ms / SECOND_MS), err);
}

static bool refuse_stored(const char *name, struct err *err)
{
    err_set(err, &ERR_CONFLICT, "the store has a secret of that name, with a value of its own");
    return fail_hint(err,
                     "Rename the source. Or leave it out while you run 'locum secret remove %s', "
                     "which removes that secret's scopes too.",
                     name);
}

static bool declare(struct call *call, struct store_txn *txn, const struct source *source,
                    const struct presets *presets, struct err *err)
{
    OWNED(secret_free) struct secret *secret = NULL;
    OWNED(json_release) json_t *no_values = json_object();
    OWNED(json_release) json_t *old = NULL;
    OWNED(json_release) json_t *row = NULL;
    OWNED(json_release) json_t *view = NULL;
    const struct preset *preset = NULL;

    if (!store_find(txn, STORE_SECRET, source->name, &old, err)) {
        /* The daemon has to run for a damaged row to be removed. No grant will include it. */
        if (err->kind == &ERR_STORE_DAMAGED) {
            log_failure(LOG_WARNING, "a source cannot be used", err);
            return true;
        }
        if (err->kind != &ERR_NOT_FOUND)
            return false;
    }
    if (old && !document_has(old, "source"))
        return refuse_stored(source->name, err);
    if (!no_values)
        return fail_memory(err);
    if (!define(source, presets, &preset, &secret, err) ||
        !secrets_make_row(secret, preset, NULL, &row, err) || !describe_source(source, row, err) ||
        !document_copy(row, old, STORE_KEYS, err))
        return false;
    if (json_equal(row, old))
        return true;

    bool has_new_preset =
        old && preset && !slice_is(slice_of(document_string(old, "preset")), preset->name);
    if (secrets_put(call, txn, row, no_values, old, preset, &view, err))
        return !has_new_preset || scopes_add_missing(call, txn, row, preset, err);
    /* Its own hint would name a command that needs the daemon, which now cannot start. */
    if (old && err->kind == &ERR_INVALID)
        err_set_hint(err, "Put the source back as it was, change or remove that scope with "
                          "'locum scope', and then edit the source.");
    return false;
}

static bool warn_of_strays(const struct broker *broker, struct store_txn *txn, struct err *err)
{
    OWNED(json_release) json_t *rows = NULL;

    if (!store_list(txn, STORE_SECRET, &(struct store_filter){ 0 }, &rows, NULL, err))
        return false;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = document_string(row, "name");

        if (!document_has(row, "source") || sources_find(&broker->config.sources, name))
            continue;
        if (store_is_shared(broker->store))
            log_line(LOG_WARNING,
                     "the secret '%s' has no source in this broker's config.json, so requests for "
                     "it fail here; give every broker the same sources",
                     name);
        else
            log_line(LOG_WARNING,
                     "the secret '%s' has no source in config.json any more; "
                     "'locum secret remove %s' removes it and its scopes",
                     name, name);
    }
    return true;
}

static bool declare_all(struct call *call, struct err *err)
{
    OWNED(presets_free) struct presets presets = { 0 };
    OWNED(store_end) struct store_txn *txn = NULL;
    const struct broker *broker = call->broker;
    const struct sources *sources = &broker->config.sources;

    if ((sources->count > 0 && !presets_read(broker->paths.config_dir, &presets, err)) ||
        !call_write(call, &txn, err))
        return false;
    for (size_t i = 0; i < sources->count; i++) {
        if (!declare(call, txn, &sources->items[i], &presets, err))
            return fail_context(err, "%s: sources: %s", broker->paths.config_file,
                                sources->items[i].name);
    }
    return warn_of_strays(broker, txn, err) && call_commit(call, &txn, err);
}

bool sources_declare(struct broker *broker, struct err *err)
{
    struct call call = { .broker = broker,
                         .role = ROLE_ADMIN,
                         .actor = { broker->local_actor, "declared in config.json" } };
    bool ok = declare_all(&call, err);

    arena_free(&call.arena);
    return ok;
}

bool sources_allow_change(const json_t *secret, struct err *err)
{
    if (!document_has(secret, "source"))
        return true;
    err_set(err, &ERR_CONFLICT, "the secret '%s' comes from a source, which only config.json sets",
            document_string(secret, "name"));
    return fail_hint(err, "Change the value where it is kept. For anything else, edit 'sources' in "
                          "the broker's config.json and run 'locum stop'.");
}

bool sources_allow_removal(const struct broker *broker, const json_t *secret, struct err *err)
{
    if (!sources_find(&broker->config.sources, document_string(secret, "name")) ||
        sources_allow_change(secret, err))
        return true;
    return fail_hint(err, "First take it out of 'sources' there, and run 'locum stop'. To cut off "
                          "its use at once, revoke its tokens and remove its scopes.");
}
