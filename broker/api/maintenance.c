/* Changing the unlock key, backing up and restoring: the calls that touch the broker's files. */
#include "broker/api/handlers.h"
#include "broker/api/sources.h"
#include "broker/ca_watch.h"
#include "broker/redact.h"
#include "common/textfile.h"
#include "store/backup.h"

static const char *const METHOD_NAMES[] = {
    [UNLOCK_KEY_FILE] = "key_file",
    [UNLOCK_PASSPHRASE] = "passphrase",
    [UNLOCK_COMMAND] = "key_command",
};

static json_t *path_or_null(const char *path)
{
    return path[0] ? redact_to_json(slice_of(path)) : json_null();
}

/* The broker's working folder is not the caller's. */
static bool get_path(const json_t *body, const char *key, const char **out, struct err *err)
{
    if (!json_need_string(body, key, out, err))
        return false;
    if ((*out)[0] != '/' || strlen(*out) >= PATH_MAX)
        return fail(err, &ERR_INVALID, "'%s' must be an absolute path", key);
    return redact_refuse("the path", slice_of(*out), err);
}

bool key_rotate(struct call *call, struct err *err)
{
    struct broker *broker = call->broker;
    const char *passphrase = NULL;
    struct rotation rotation;

    if (!json_get_string(call->body, "passphrase", &passphrase, err) ||
        !unlock_rotate(&broker->keeper, &broker->paths, broker->store, passphrase, &call->actor,
                       &rotation, err))
        return false;
    return call_reply(call, 200,
                      json_pack("{ss sb so so}", "method", METHOD_NAMES[rotation.method],
                                "key_changed", rotation.key_changed, "key_file",
                                path_or_null(rotation.file), "previous_key_file",
                                path_or_null(rotation.previous_file)),
                      err);
}

bool backup(struct call *call, struct err *err)
{
    const char *path = NULL;

    return get_path(call->body, "path", &path, err) &&
           store_backup(call->broker->store, path, &call->actor, err) &&
           call_reply(call, 200, json_pack("{ss}", "path", path), err);
}

/* out->secret is left NULL if the body gives no key. */
static bool read_backup_key(const json_t *body, struct buf *key, struct unlock *out,
                            struct err *err)
{
    const char *passphrase = NULL, *path = NULL;

    if (!json_get_string(body, "passphrase", &passphrase, err))
        return false;
    if (passphrase && document_has(body, "key_file"))
        return fail(err, &ERR_INVALID, "give 'key_file' or 'passphrase', not both");
    if (passphrase)
        *out = (struct unlock){ UNLOCK_PASSPHRASE, text_without_line_end(slice_of(passphrase)) };
    if (!document_has(body, "key_file"))
        return true;
    if (!get_path(body, "key_file", &path, err) || !unlock_read_file(path, key, err))
        return false;
    *out = (struct unlock){ UNLOCK_KEY_FILE, buf_slice(key) };
    return true;
}

static bool restore_store(struct call *call, const char *path, const struct unlock *unlock,
                          struct err *err)
{
    struct broker *broker = call->broker;
    OWNED(json_release) json_t *roots_before = ca_watch_view(broker->ca_watch);
    struct store_restored restored;

    if (!store_restore(broker->store, path, unlock, &call->actor, &restored, err))
        return false;
    lease_settle(broker->lease, restored.counter);
    if (!ca_watch_look(broker->ca_watch, err))
        return fail_context(err, "the store was restored, but its CA was not published");
    OWNED(json_release) json_t *roots = ca_watch_view(broker->ca_watch);
    bool ca_changed = !json_equal(roots, roots_before);
    if (!sources_declare(broker, err))
        return fail_context(err, "the store was restored, but its sources were not declared");
    return call_reply(call, 200,
                      json_pack("{so sI sI sb}", "safety_copy", path_or_null(restored.safety_copy),
                                "tokens_revoked", (json_int_t)restored.tokens_revoked,
                                "abandoned_seq", (json_int_t)restored.abandoned_seq, "ca_changed",
                                ca_changed),
                      err);
}

bool restore(struct call *call, struct err *err)
{
    OWNED(buf_free) struct buf key = BUF(UNLOCK_KEY_LIMIT);
    struct unlock unlock = { 0 };
    const char *path = NULL;

    if (!get_path(call->body, "path", &path, err) ||
        !read_backup_key(call->body, &key, &unlock, err))
        return false;
    pthread_mutex_lock(&call->broker->keeper.mutex);
    bool ok = restore_store(call, path, unlock.secret.ptr ? &unlock : NULL, err);
    pthread_mutex_unlock(&call->broker->keeper.mutex);
    return ok;
}
