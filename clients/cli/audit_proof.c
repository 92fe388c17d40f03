/* locum audit verify, key and checkpoint */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "clients/audit/checker.h"
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "clients/progress.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/textfile.h"

#define SMALL_FILE_LIMIT (64 * KIB)
#define EVENTS_AT_ONCE 20000

static const struct field verdict_fields[] = {
    { "  Events", "events", NULL },      { "  First bad event", "first_bad_seq", NULL },
    { "  Line", "line", NULL },          { "  Head", "head", NULL },
    { "  Signing key", "key_id", NULL }, { 0 },
};

/* given is the key itself, or a file with it as 'audit key' prints it, with --json or without. */
static bool read_key(const char *given, struct signer *out, struct err *err)
{
    OWNED(buf_free) struct buf file = BUF(SMALL_FILE_LIMIT);
    OWNED(json_release) json_t *document = NULL;
    uint8_t key[crypto_sign_PUBLICKEYBYTES];
    struct slice text = slice_of(given);

    if (!hex_to_bytes(text, key, sizeof(key)) && file_exists(given)) {
        if (!textfile_read(given, &file, err))
            return fail_context(err, "--key");
        text = slice_trim_lines(buf_slice(&file));
        if (json_opens_object(text) && json_parse(text, &document, err))
            text = json_slice(json_object_get(document, "public_key"));
    }
    if (!hex_to_bytes(text, key, sizeof(key))) {
        err_set(err, &ERR_INVALID, "--key is neither 64 hex digits nor a file that has them");
        return fail_hint(err, "Give the public key that 'locum audit key' prints.");
    }
    signer_set(out, key);
    return true;
}

/* Caller owns *out, which stays NULL without the flag. */
static bool read_checkpoint(const struct call *call, json_t **out, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(SMALL_FILE_LIMIT);
    const char *path = call_text(call, "checkpoint");

    if (!path)
        return true;
    if (!textfile_read(path, &text, err))
        return fail_context(err, "--checkpoint");
    if (json_parse(buf_slice(&text), out, err) && json_is_object(*out))
        return true;
    err_set(err, &ERR_INVALID, "%s is not a checkpoint", path);
    return fail_hint(err, "Give one line that 'locum audit checkpoint' printed.");
}

static bool feed_all(int fd, struct checker *checker, struct err *err)
{
    OWNED(progress_end) struct progress progress = { .label = "Checking" };
    struct stat status;
    uint64_t done = 0, total = 0;
    uint8_t bytes[64 * KIB];

    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        total = (uint64_t)status.st_size;
    else
        progress.unit = "bytes";
    while (verdict_is_ok(&checker->verdict)) {
        ssize_t got = read(fd, bytes, sizeof(bytes));

        if (got == 0)
            break;
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return fail_errno(err, "reading");
        if (!checker_feed(checker, slice_make(bytes, (size_t)got), err))
            return false;
        done += (uint64_t)got;
        progress_update(&progress, done, total);
    }
    return checker_finish(checker, err);
}

/* Caller owns *verdict whatever the result. */
static bool verify_file(const struct call *call, const json_t *checkpoint, json_t **verdict,
                        struct err *err)
{
    OWNED(checker_free) struct checker checker = { 0 };
    OWNED(fd_close) int fd = -1;
    const char *path = call->arguments[0];
    bool is_input = strcmp(path, "-") == 0;
    struct signer signer;
    struct head held;

    if (!read_key(call_text(call, "key"), &signer, err) ||
        (checkpoint && !checkpoint_read(checkpoint, &signer, &held, err)))
        return false;
    if (!is_input && (fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY)) < 0)
        return fail_errno(err, "cannot open %s", path);
    checker_init(&checker, &signer, checkpoint ? &held : NULL);
    if (!feed_all(is_input ? STDIN_FILENO : fd, &checker, err))
        return fail_context(err, "cannot check %s", is_input ? "standard input" : path);
    *verdict = verdict_to_json(&checker.verdict);
    return member_set(*verdict, "signed_seq", json_integer(checker_signed_seq(&checker)), err) &&
           member_set(*verdict, "line",
                      checker.bad_line_number ? json_integer(checker.bad_line_number) : json_null(),
                      err);
}

/* Caller owns *verdict whatever the result. */
static bool verify_store(json_t *checkpoint, json_t **verdict, struct err *err)
{
    OWNED(progress_end) struct progress progress = { .label = "Checking", .unit = "events" };
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *chain = NULL;
    OWNED(json_release)
    json_t *body = json_pack("{si sO*}", "limit", EVENTS_AT_ONCE, "checkpoint", checkpoint);

    if (!body)
        return fail_memory(err);
    if (!daemon_connect(&api, err))
        return false;
    while (api_call(&api, "POST", "/v1/audit/verify", body, verdict, err)) {
        json_t *next = json_object_get(*verdict, "next");

        if (!json_is_string(next))
            return true;
        if ((!chain && !api_call(&api, "GET", "/v1/audit/chain", NULL, &chain, err)) ||
            !member_set(body, "cursor", json_incref(next), err))
            return false;
        progress_update(
            &progress, (uint64_t)number_of(*verdict, "events"),
            (uint64_t)(number_of(chain, "last_seq") - number_of(chain, "first_seq") + 1));
        json_release(verdict);
    }
    return false;
}

static void print_verdict(const struct call *call, const json_t *verdict)
{
    const char *what = call->arguments[0] ? "export" : "audit chain";

    if (!json_is_true(json_object_get(verdict, "ok"))) {
        print_line("The %s is broken: %s", what, text_of(verdict, "problem"));
        if (call->arguments[0] && number_of(verdict, "signed_seq") < number_of(verdict, "last_seq"))
            print_line("Nothing from event %" JSON_INTEGER_FORMAT
                       " on is proved: no signature comes between it and the break.",
                       number_of(verdict, "signed_seq") + 1);
    } else {
        print_line("The %s is whole, and its signature is good: events %" JSON_INTEGER_FORMAT
                   " to %" JSON_INTEGER_FORMAT ".",
                   what, number_of(verdict, "first_seq"), number_of(verdict, "last_seq"));
        if (call_flag(call, "checkpoint"))
            print_line("It agrees with the checkpoint.");
    }
    print_fields(verdict_fields, verdict);
}

static bool handle_verify(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *checkpoint = NULL;
    OWNED(json_release) json_t *verdict = NULL;
    bool has_file = call->arguments[0] != NULL;

    if (has_file && !call_flag(call, "key")) {
        err_set(err, &ERR_USAGE, "checking a FILE needs --key");
        return fail_hint(err,
                         "Give the key that 'locum audit key' prints, from a source you trust.");
    }
    if (!has_file && call_flag(call, "key"))
        return fail(err, &ERR_USAGE, "--key goes with a FILE that 'locum audit export' wrote");
    if (!read_checkpoint(call, &checkpoint, err) ||
        !(has_file ? verify_file(call, checkpoint, &verdict, err)
                   : verify_store(checkpoint, &verdict, err)))
        return false;
    json_object_del(verdict, "next");
    call->exit_status = json_is_true(json_object_get(verdict, "ok")) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (!printed_as_json(call, verdict))
        print_verdict(call, verdict);
    return true;
}

static bool handle_key(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *chain = NULL;
    OWNED(json_release) json_t *key = NULL;

    if (!request_send(call, "GET", "/v1/audit/chain", &chain, err))
        return false;
    key = json_pack("{ss ss}", "key_id", text_of(chain, "key_id"), "public_key",
                    text_of(chain, "public_key"));
    if (!key)
        return fail_memory(err);
    if (!printed_as_json(call, key))
        print_line("%s", text_of(key, "public_key"));
    return true;
}

static bool handle_checkpoint(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *checkpoint = NULL;

    if (!request_send(call, "GET", "/v1/audit/checkpoint", &checkpoint, err))
        return false;
    print_json(checkpoint);
    return true;
}

/* clang-format off */
const struct command audit_proof_commands[] = {
    {
        .name = "audit verify",
        .summary = "Prove the audit log whole, or an export of it",
        .arguments = { "[FILE]" },
        .flags = FLAGS(
            TEXT("key", "FILE", NULL, "For an export: the public key's file, or its hex"),
            TEXT("checkpoint", "FILE", NULL, "Also hold it to this saved checkpoint")),
        .details =
            "Exits with 1 if it is broken, and names the first event that was edited, dropped\n"
            "or moved. With a FILE ('-' is standard input) it needs no daemon and no store.\n",
        .example =
            "locum audit verify\n"
            "locum audit verify audit.jsonl --key audit.pub --checkpoint checkpoint.json",
        .handle = handle_verify,
    }, {
        .name = "audit key",
        .summary = "Print the public key that checks an export",
        .example = "locum audit key >audit.pub",
        .handle = handle_key,
    }, {
        .name = "audit checkpoint",
        .summary = "Print the log's signed head, to keep somewhere else",
        .details = "With it, 'audit verify' catches a log that was later cut or rewritten.\n",
        .example = "locum audit checkpoint >checkpoint.json",
        .handle = handle_checkpoint,
    },
    { 0 },
};
/* clang-format on */
