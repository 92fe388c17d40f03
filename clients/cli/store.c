/* The commands that look after the store: key rotate, backup, restore and migrate. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "clients/cli/commands.h"
#include "clients/cli/input.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/config.h"
#include "common/file.h"
#include "common/spawn.h"

#define REPORT_MAX_LEN (64 * KIB)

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

static bool check_local(const struct call *call, const struct api *api, struct err *err)
{
    if (!api->url)
        return true;
    err_set(err, &ERR_INVALID, "'%s' works only on the local daemon", call->command->name);
    return fail_hint(err, "Run it on the broker's machine, without LOCUM_URL.");
}

static bool connect_locally(const struct call *call, struct api *api, struct err *err)
{
    if (!daemon_connect(api, err) || !check_local(call, api, err))
        return false;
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

/* Only the broker's program reads a store. Whatever its status, it prints one document. */
static bool run_migration(struct buf *report, struct err *err)
{
    OWNED(string_free) char *program = NULL;
    int ends[2];
    pid_t child;

    if (!sibling_executable(BROKER_PROGRAM, &program, err))
        return false;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(err, "cannot make a pipe");

    OWNED(fd_close) int reader = ends[0];
    const struct spawn spawn = { .argv = (char *[]){ program, (char[]){ "--migrate" }, NULL },
                                 .env = environ,
                                 .input = STDIN_FILENO,
                                 .output = ends[1] };
    bool ok = spawn_start(&spawn, &child, err);
    fd_close(&ends[1]);
    if (!ok)
        return false;
    ok = fd_read_all(reader, "the broker's report", report, err);
    fd_close(&reader);
    waitpid(child, NULL, 0);
    return ok;
}

static bool handle_migrate(struct call *call, struct err *err)
{
    static const struct field fields[] = {
        { "  Rows copied and compared", "rows", NULL },
        { "  Audit verified to event", "verified_seq", NULL },
        { "  Old file, now a backup", "old_file", NULL },
        { 0 },
    };
    OWNED(api_close) struct api api = { 0 };
    OWNED(buf_free) struct buf report = BUF(REPORT_MAX_LEN);
    OWNED(json_release) json_t *answer = NULL;

    if (!api_open(&api, err) || !check_local(call, &api, err) || !run_migration(&report, err))
        return false;
    if (!json_parse(buf_slice(&report), &answer, err)) {
        err_set(err, &ERR_INTERNAL, "%s ended without a report", BROKER_PROGRAM);
        return fail_hint(err, "Run 'locum store migrate' again. Nothing is lost.");
    }
    if (problem_read(answer, &ERR_INVALID, err))
        return false;
    if (!printed_as_json(call, answer)) {
        print_line("Moved the store to PostgreSQL. Locum can be started again.");
        print_fields(fields, answer);
    }
    if (text_of(answer, "audit_problem")[0])
        print_warning("the audit log was already broken, and has moved as it was: %s",
                      text_of(answer, "audit_problem"));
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
    }, {
        .name = "store migrate",
        .summary = "Move the store from its file to PostgreSQL",
        .details =
            "Stop Locum, and set store.url in config.json to an empty database. Everything moves,\n"
            "or nothing does. Tokens and keys keep working.\n",
        .example = "locum store migrate",
        .handle = handle_migrate,
    },
    { 0 },
};
/* clang-format on */
