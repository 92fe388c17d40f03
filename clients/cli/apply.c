/* locum apply, locum policy export, locum scope suggest */
#include <stdlib.h>
#include <unistd.h>

#include "clients/cli/commands.h"
#include "clients/cli/input.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "common/file.h"
#include "common/id.h"

#define POLICY_MAX_LEN MIB
#define PATH_MAX_LEN (4 * KIB)
#define POLICY_HINT                                                                                \
    "A policy file reads {\"scopes\": {...}, \"identities\": {...}}, with remarks under "          \
    "\"comment\". 'locum policy export' writes one."

static bool check_size(const json_t *request, struct err *err)
{
    if (json_dumpb(request, NULL, 0, JSON_COMPACT) <= POLICY_MAX_LEN)
        return true;
    err_set(err, &ERR_TOO_LARGE, "the policy is larger than 1 MiB, white space aside");
    return fail_hint(err, "Split it into files, and apply each without --prune.");
}

static bool send_policy(const struct api *api, json_t *request, bool dry_run, json_t **answer,
                        struct err *err)
{
    return member_set(request, "dry_run", json_boolean(dry_run), err) && check_size(request, err) &&
           api_call(api, "POST", "/v1/policy/apply", request, answer, err);
}

static bool brings_key(const json_t *change)
{
    return strcmp(text_of(change, "kind"), "identity") == 0 &&
           strcmp(text_of(change, "action"), "add") == 0 &&
           !json_object_get(json_object_get(change, "added"), "oidc");
}

/* The name comes from the broker, which may be another machine. */
static bool key_path(const char *folder, const json_t *change, struct buf *out, struct err *err)
{
    const char *name = text_of(change, "name");

    buf_printf(out, "%s/%s.key", folder, name);
    return name_check("identity", slice_of(name), false, err) &&
           (buf_string(out) || fail(err, &ERR_INVALID, "the path of --key-dir is too long"));
}

/* A key is given only once, so what would lose it, or an older one, must be found beforehand. */
static bool prepare_key_folder(const struct api *api, json_t *request, const char *folder,
                               struct err *err)
{
    OWNED(json_release) json_t *plan = NULL;

    if (!send_policy(api, request, true, &plan, err))
        return false;

    const json_t *changes = json_object_get(plan, "changes");
    for (size_t i = 0; i < json_array_size(changes); i++) {
        OWNED(buf_free) struct buf path = BUF(PATH_MAX_LEN);

        if (!brings_key(json_array_get(changes, i)))
            continue;
        if (!key_path(folder, json_array_get(changes, i), &path, err) || !folder_make(folder, err))
            return false;
        if (access(folder, W_OK | X_OK) != 0)
            return fail_errno(err, "cannot write in %s", folder);
        if (file_exists(buf_string(&path))) {
            err_set(err, &ERR_CONFLICT, "%s is in the way of a new key", buf_string(&path));
            return fail_hint(err, "Nothing was changed. Move it, or give another --key-dir.");
        }
    }
    return true;
}

/* Puts `key_file` in the place of the change's `key`. */
static bool save_key(const char *folder, json_t *change, struct err *err)
{
    OWNED(buf_free) struct buf path = BUF(PATH_MAX_LEN);
    OWNED(buf_free) struct buf line = BUF(KIB);

    buf_printf(&line, "%s\n", text_of(change, "key"));
    return (buf_ok(&line) || fail_memory(err)) && key_path(folder, change, &path, err) &&
           file_write(buf_string(&path), buf_slice(&line), 0600, err) &&
           member_set(change, "key_file", json_string(buf_string(&path)), err);
}

/* Tries them all, and returns the first failure. No key is left to be printed. */
static bool save_keys(const char *folder, const json_t *changes, struct err *err)
{
    struct err later;
    bool ok = true;

    for (size_t i = 0; i < json_array_size(changes); i++) {
        json_t *change = json_array_get(changes, i);

        if (json_object_get(change, "key") && !save_key(folder, change, ok ? err : &later))
            ok = false;
        json_object_del(change, "key");
    }
    return ok;
}

static void print_setting(char sign, const char *key, const json_t *value)
{
    OWNED(buf_free) struct buf text = BUF(64 * KIB);

    if (json_is_string(value))
        buf_add(&text, json_slice(value));
    else
        json_write(value, &text);
    if (!buf_ok(&text))
        output_note_no_memory();
    print_line("    %c %s: %.*s", sign, key, SLICE_ARG(buf_slice(&text)));
}

static void print_settings(char sign, json_t *settings)
{
    const char *key;
    json_t *value;

    json_object_foreach (settings, key, value) {
        for (size_t i = 0; i < json_array_size(value); i++)
            print_setting(sign, key, json_array_get(value, i));
        if (!json_is_array(value))
            print_setting(sign, key, value);
    }
}

static void print_change(const json_t *change, bool dry_run)
{
    long long revoked = number_of(change, "tokens_revoked");

    print_line("%s %s %s", text_of(change, "action"), text_of(change, "kind"),
               text_of(change, "name"));
    print_settings('-', json_object_get(change, "removed"));
    print_settings('+', json_object_get(change, "added"));
    print_lines("    ", text_of(change, "notice"));
    if (text_of(change, "expires_at")[0])
        print_line("    Its key expires at %s.", text_of(change, "expires_at"));
    if (text_of(change, "key")[0])
        print_line("    Its key, shown only this once: %s", text_of(change, "key"));
    if (text_of(change, "key_file")[0])
        print_line("    Its key is in %s", text_of(change, "key_file"));
    if (revoked > 0)
        print_line("    This %s %lld of its tokens.", dry_run ? "would revoke" : "revoked",
                   revoked);
}

static void print_unlisted(const json_t *unlisted)
{
    bool any_to_prune = false;

    for (size_t i = 0; i < json_array_size(unlisted); i++) {
        const json_t *item = json_array_get(unlisted, i);
        bool automatic = json_is_true(json_object_get(item, "automatic"));

        print_line("keep %s %s (not in the file%s)", text_of(item, "kind"), text_of(item, "name"),
                   automatic ? "; it came with its secret" : "");
        any_to_prune = any_to_prune || !automatic;
    }
    if (any_to_prune)
        print_note("--prune removes what is not in the file.");
}

static void print_report(const json_t *report)
{
    const json_t *changes = json_object_get(report, "changes");
    bool dry_run = json_is_true(json_object_get(report, "dry_run"));
    size_t count = json_array_size(changes);

    for (size_t i = 0; i < count; i++)
        print_change(json_array_get(changes, i), dry_run);
    print_unlisted(json_object_get(report, "unlisted"));
    if (count == 0)
        print_line("Nothing to change.");
    else
        print_line("%s %zu change%s.%s", dry_run ? "Would make" : "Made", count,
                   count == 1 ? "" : "s", dry_run ? " This was a dry run." : "");
}

static bool handle_apply(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *policy = NULL;
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *report = NULL;
    bool dry_run = call_flag(call, "dry-run") != NULL;
    const char *folder = dry_run ? NULL : call_text(call, "key-dir");
    struct err unprinted;

    if (!input_read_json(call->arguments[0], POLICY_HINT, &policy, err) ||
        !call_members(call, &request, err) ||
        !member_set(request, "policy", json_incref(policy), err) ||
        !member_set(request, "prune", json_boolean(call_flag(call, "prune")), err) ||
        !daemon_connect(&api, err) || (folder && !prepare_key_folder(&api, request, folder, err)) ||
        !send_policy(&api, request, dry_run, &report, err))
        return false;

    const json_t *changes = json_object_get(report, "changes");
    bool saved = !folder || save_keys(folder, changes, err);
    if (!printed_as_json(call, report))
        print_report(report);
    if (saved && !output_flush(&unprinted)) {
        *err = unprinted;
        if (dry_run)
            return false;
        err->kind = &ERR_INTERNAL; /* worth a message even if the reader left */
        saved = false;
    }
    return saved || fail_hint(err, "The file was applied. If a new identity's key was lost, "
                                   "'locum identity rotate NAME' makes another.");
}

/* One rule a line, for reviews and for version control. */
static bool print_policy(const json_t *policy, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(SIZE_MAX / 2);
    const size_t flags = JSON_INDENT(2) | JSON_ENSURE_ASCII;
    size_t len = json_dumpb(policy, NULL, 0, flags);
    uint8_t *room = len ? buf_reserve(&text, len) : NULL;

    if (!room || json_dumpb(policy, (char *)room, len, flags) != len)
        return fail_memory(err);
    text.len = len;
    if (!buf_string(&text))
        return fail_memory(err);
    print_lines("", buf_string(&text));
    return true;
}

static bool handle_policy_export(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *policy = NULL;

    return request_send(call, "GET", "/v1/policy", &policy, err) &&
           (printed_as_json(call, policy) || print_policy(policy, err));
}

static bool handle_scope_suggest(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *query = NULL;
    OWNED(json_release) json_t *answer = NULL;
    const char *id = call_text(call, "token");

    if (!check_token_id(id, err) || !call_members(call, &query, err) ||
        !daemon_connect(&api, err) ||
        !api_call_item(&api, "GET", "/v1/tokens", id, "suggestion", query, &answer, err))
        return false;

    const json_t *policy = json_object_get(answer, "policy");
    const json_t *notes = json_object_get(answer, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        print_warning("%.*s", SLICE_ARG(json_slice(json_array_get(notes, i))));
    return printed_as_json(call, policy) || print_policy(policy, err);
}

/* clang-format off */
const struct command apply_commands[] = {
    {
        .name = "scope suggest",
        .summary = "Write the narrowest scopes that cover what a token did",
        .flags = FLAGS(
            REQUIRED("token", "ID", NULL, "The token, or the run; its children count"),
            TEXT("name", "NAME", "name", "Call the scopes SECRET:NAME (default: suggested)")),
        .details = "Prints a policy file, to review and then give to 'locum apply'.\n",
        .example = "locum scope suggest --token tok_8f3kq2m9x7c4v1b6n5zd --name triage >triage.json",
        .handle = handle_scope_suggest,
    }, {
        .name = "apply",
        .summary = "Make scopes and identities match a policy file",
        .arguments = { "FILE" },
        .flags = FLAGS(
            SWITCH("dry-run", "Show the difference, and change nothing"),
            SWITCH("prune", "Remove the scopes and identities that it does not list"),
            TEXT("key-dir", "FOLDER", NULL, "Save new identities' keys there, and print none"),
            REASON),
        .details = "It makes every change or none. FILE is JSON, or - for standard input.\n",
        .example =
            "locum apply policy.json --dry-run\n"
            "locum apply policy.json --prune --key-dir keys",
        .handle = handle_apply,
    }, {
        .name = "policy export",
        .summary = "Print every scope and identity as a policy file",
        .example = "locum policy export >policy.json",
        .handle = handle_policy_export,
    },
    { 0 },
};
/* clang-format on */
