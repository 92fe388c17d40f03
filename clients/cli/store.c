/* The commands that look after the store: key rotate, backup and restore. */
#include "clients/cli/commands.h"
#include "clients/cli/input.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/config.h"

/* The daemon has a working folder of its own. */
static bool add_path(json_t *request, const char *key, const char *path, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    json_t *text;

    if (!path_absolute(path, NULL, &arena, &path, err))
        return false;
    text = json_string(path);
    if (!text)
        return fail(err, &ERR_INVALID, "the path %s is not UTF-8", path);
    return member_set(request, key, text, err);
}

static bool connect_locally(const struct call *call, struct api *api, struct err *err)
{
    if (!daemon_connect(api, err))
        return false;
    if (api->url) {
        err_set(err, &ERR_INVALID, "'%s' works only on the local daemon", call->command->name);
        return fail_hint(err, "Run it on the broker's machine, without LOCUM_URL.");
    }
    api->timeout_ms = 0; /* the store may be large */
    return true;
}

static bool add_passphrase(json_t *request, const char *prompt, bool is_new, struct err *err)
{
    OWNED(buf_free) struct buf passphrase = BUF(INPUT_MAX_LEN);

    return input_read_passphrase(prompt, is_new, &passphrase, err) &&
           member_set(request, "passphrase",
                      json_stringn((const char *)passphrase.ptr, passphrase.len), err);
}

static bool add_new_passphrase(const struct api *api, json_t *request, struct err *err)
{
    OWNED(config_free) struct config config = { 0 };

    return config_load(&api->paths, &config, err) &&
           (config.store.method != UNLOCK_PASSPHRASE ||
            add_passphrase(request, "New passphrase of the store: ", true, err));
}

static bool handle_key_rotate(struct call *call, struct err *err)
{
    static const struct field fields[] = {
        { "  Unlocked by", "method", NULL },
        { "  New key", "key_file", NULL },
        { "  Key of older backups", "previous_key_file", NULL },
        { 0 },
    };
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *answer = NULL;

    if (!call_members(call, &request, err) || !connect_locally(call, &api, err) ||
        !add_new_passphrase(&api, request, err) ||
        !api_call(&api, "POST", "/v1/key/rotate", request, &answer, err))
        return false;
    if (!printed_as_json(call, answer)) {
        print_line("Rotated the store's keys.");
        print_fields(fields, answer);
    }
    if (json_is_false(json_object_get(answer, "key_changed")))
        print_warning("the unlock key is the same as before; only the sealing key has changed");
    return true;
}

static bool handle_backup(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *answer = NULL;

    if (!call_members(call, &request, err) || !add_path(request, "path", call->arguments[0], err) ||
        !connect_locally(call, &api, err) ||
        !api_call(&api, "POST", "/v1/backup", request, &answer, err))
        return false;
    if (!printed_as_json(call, answer)) {
        print_line("Backed up the store to %s.", text_of(request, "path"));
        print_line("It opens only with today's unlock key or passphrase: keep that too, apart.");
    }
    return true;
}

static bool handle_restore(struct call *call, struct err *err)
{
    static const struct field fields[] = {
        { "  Tokens revoked", "tokens_revoked", NULL },
        { "  Store as it was", "safety_copy", NULL },
        { 0 },
    };
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *answer = NULL;
    const char *key_file = call_text(call, "key-file");
    bool asks = call_flag(call, "ask-passphrase") != NULL;

    if (key_file && asks)
        return fail(err, &ERR_USAGE, "--key-file and --ask-passphrase cannot go together");
    if (!call_members(call, &request, err) || !add_path(request, "path", call->arguments[0], err) ||
        (key_file && !add_path(request, "key_file", key_file, err)) ||
        !connect_locally(call, &api, err) ||
        (asks && !add_passphrase(request, "Passphrase of the backup: ", false, err)) ||
        !api_call(&api, "POST", "/v1/restore", request, &answer, err))
        return false;
    if (!printed_as_json(call, answer)) {
        print_line("Restored the store from %s.", text_of(request, "path"));
        print_fields(fields, answer);
    }
    if (json_is_true(json_object_get(answer, "ca_changed")))
        print_warning("the backup has another CA: give clients the output of 'locum ca export'");
    return true;
}

/* clang-format off */
const struct command store_commands[] = {
    {
        .name = "key rotate",
        .summary = "Replace the keys that seal the store",
        .flags = FLAGS(REASON),
        .details =
            "Locks the store as config.json's `store` section says now, so this is also how to\n"
            "change the unlock method. A new passphrase comes from a prompt or standard input.\n",
        .example = "locum key rotate",
        .handle = handle_key_rotate,
    }, {
        .name = "backup",
        .summary = "Copy the store to a new file, while it serves",
        .arguments = { "FILE" },
        .flags = FLAGS(REASON),
        .example = "locum backup locum-backup.db",
        .handle = handle_backup,
    }, {
        .name = "restore",
        .summary = "Replace the store with a backup, and revoke every token",
        .arguments = { "FILE" },
        .flags = FLAGS(
            TEXT("key-file", "FILE", NULL, "The backup's unlock key, if not today's"),
            SWITCH("ask-passphrase", "Read its passphrase from a prompt or standard input"),
            REASON),
        .example = "locum restore locum-backup.db --key-file old.key",
        .handle = handle_restore,
    },
    { 0 },
};
/* clang-format on */
