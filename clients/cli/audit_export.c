/* locum audit export, and locum audit prune */
#include <stdlib.h>

#include "clients/audit/destination.h"
#include "clients/cli/audit.h"
#include "clients/cli/commands.h"
#include "clients/cli/names.h"
#include "clients/cli/request.h"
#include "clients/daemon.h"
#include "clients/output.h"
#include "clients/progress.h"

#define PRUNED_AT_ONCE 1 /* which the broker rounds up to a commit */

struct exported {
    json_int_t events, first_seq, last_seq;
    bool is_provable;
};

static bool copy_pages(const struct api *api, json_t *query, struct destination *destination,
                       struct exported *out, struct err *err)
{
    OWNED(progress_end) struct progress progress = { .label = "Exporting", .unit = "events" };

    for (;;) {
        OWNED(json_release) json_t *page = NULL;

        if (!api_call(api, "GET", "/v1/audit/export", query, &page, err))
            return false;
        if (!json_is_string(json_object_get(page, "text")))
            return fail(err, &ERR_INTERNAL, "the broker's answer has no text");
        if (!destination_write(destination, json_slice(json_object_get(page, "text")), err))
            return false;
        *out = (struct exported){ out->events + number_of(page, "events"),
                                  number_of(page, "first_seq"), number_of(page, "last_seq"),
                                  json_is_true(json_object_get(page, "provable")) };

        json_t *next = json_object_get(page, "next");
        if (!json_is_string(next))
            return true;
        if (!member_set(query, "cursor", json_incref(next), err))
            return false;
        progress_update(&progress, (uint64_t)(number_of(page, "done_seq") - out->first_seq + 1),
                        (uint64_t)(out->last_seq - out->first_seq + 1));
    }
}

static void print_exported(const struct call *call, const char *path, const struct exported *done)
{
    if (call->json) {
        OWNED(json_release)
        json_t *summary =
            json_pack("{sI sI sI sb}", "events", done->events, "first_seq", done->first_seq,
                      "last_seq", done->last_seq, "provable", done->is_provable);
        if (summary)
            print_json(summary);
        else
            output_note_no_memory();
    } else if (done->events == 0) {
        print_line("No events match, so %s has none.", path);
    } else if (done->is_provable) {
        print_line("Wrote events %" JSON_INTEGER_FORMAT " to %" JSON_INTEGER_FORMAT
                   ", with their proof, to %s.",
                   done->first_seq, done->last_seq, path);
    } else {
        print_line("Wrote %" JSON_INTEGER_FORMAT " event%s to %s, with no proof: only unfiltered "
                   "JSON Lines have one.",
                   done->events, done->events == 1 ? "" : "s", path);
    }
}

static bool names_csv(struct slice path)
{
    return path.len >= 4 && slice_equal_nocase(slice_skip(path, path.len - 4), S(".csv"));
}

static bool handle_export(struct call *call, struct err *err)
{
    OWNED(destination_close) struct destination destination = DESTINATION_NONE;
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *query = NULL;
    const char *path = call_text(call, "output");
    struct exported done = { 0 };

    if (!check_token_id(call_text(call, "token"), err) ||
        !check_token_id(call_text(call, "family"), err) || !call_members(call, &query, err))
        return false;
    if (!call_flag(call, "format") && names_csv(slice_of(path)) &&
        !member_set(query, "format", json_string("csv"), err))
        return false;
    if (!destination_open(path, &destination, err) || !daemon_connect(&api, err) ||
        !copy_pages(&api, query, &destination, &done, err) ||
        !destination_finish(&destination, err)) {
        call->exit_status = EXIT_FAILURE;
        return err->kind == &ERR_OUTPUT_CLOSED; /* `head` deserves no message */
    }
    if (destination.path)
        print_exported(call, path, &done);
    else if (done.events == 0 && !call->json)
        print_note("No events match.");
    if (done.events == 0)
        names_check_filters(call);
    return true;
}

/* Caller owns *answer, which is the last, with the events of all. */
static bool prune_in_parts(const struct api *api, json_t *request, json_t **answer, struct err *err)
{
    OWNED(progress_end) struct progress progress = { .label = "Pruning", .unit = "events" };
    json_int_t events = 0;

    do {
        json_release(answer);
        progress_update(&progress, (uint64_t)events, 0);
        if (!api_call(api, "POST", "/v1/audit/prune", request, answer, err))
            return false;
        events += number_of(*answer, "events");
    } while (json_is_true(json_object_get(*answer, "more")));
    json_object_del(*answer, "more");
    return member_set(*answer, "events", json_integer(events), err);
}

static bool handle_prune(struct call *call, struct err *err)
{
    OWNED(api_close) struct api api = { 0 };
    OWNED(json_release) json_t *request = NULL;
    OWNED(json_release) json_t *answer = NULL;
    bool dry_run = call_flag(call, "dry-run") != NULL;

    if (!call_members(call, &request, err) ||
        !member_set(request, "dry_run", json_boolean(dry_run), err) || !daemon_connect(&api, err))
        return false;
    api.timeout_ms = 0; /* a dry run cannot go on where it paused, so it is one call */
    if ((!dry_run && !member_set(request, "limit", json_integer(PRUNED_AT_ONCE), err)) ||
        !prune_in_parts(&api, request, &answer, err))
        return false;
    if (printed_as_json(call, answer))
        return true;

    json_int_t events = number_of(answer, "events"), first_seq = number_of(answer, "first_seq");
    json_int_t tokens = number_of(answer, "tokens");
    if (events == 0 && tokens == 0)
        print_line("Nothing to prune from before %s.", text_of(answer, "before"));
    if (events > 0)
        print_line("%s events %" JSON_INTEGER_FORMAT " to %" JSON_INTEGER_FORMAT
                   ", all from before %s.",
                   dry_run ? "Would prune" : "Pruned", first_seq - events, first_seq - 1,
                   text_of(answer, "before"));
    if (tokens > 0)
        print_line("Removed %" JSON_INTEGER_FORMAT " token%s that had ended.", tokens,
                   tokens == 1 ? "" : "s");
    if (events > 0 && dry_run)
        print_line("To keep them: locum audit export --to-seq %" JSON_INTEGER_FORMAT
                   " --output FILE",
                   first_seq - 1);
    return true;
}

/* clang-format off */
const struct command audit_export_commands[] = {
    {
        .name = "audit export",
        .summary = "Write events as JSON Lines with their proof, or as CSV",
        .flags = FLAGS(
            TEXT("output", "FILE", NULL, "Write it there, whole or not at all"),
            TEXT("format", "jsonl|csv", "format", "By default jsonl, or csv for a FILE.csv"),
            SEQ("from-seq", "from_seq", "Start at this event"),
            SEQ("to-seq", "to_seq", "End with this event"),
            AUDIT_FILTER_FLAGS),
        .details =
            "A range of the log has its proof: all events from the first in the period to the\n"
            "last. With any other filter, or as CSV, an export cannot be proved.\n",
        .example =
            "locum audit export --output audit.jsonl\n"
            "locum audit export --decision deny --since 30d --output refusals.csv",
        .handle = handle_export,
    }, {
        .name = "audit prune",
        .summary = "Remove the oldest events, and keep the rest provable",
        .flags = FLAGS(
            TIME("before", "before", "Those before then (default: by audit.retention)"),
            SWITCH("dry-run", "Say what would go, and change nothing"),
            REASON),
        .details = "They are gone for good, so export them first if you may need them.\n",
        .example = "locum audit prune --before 400d --dry-run",
        .handle = handle_prune,
    },
    { 0 },
};
/* clang-format on */
