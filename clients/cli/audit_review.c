/* locum audit report */
#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/cli/secret.h"
#include "clients/cli/trust.h"
#include "clients/output.h"
#include "common/clock.h"

static const json_t *member_of(const json_t *object, const char *outer, const char *inner)
{
    return json_object_get(json_object_get(object, outer), inner);
}

static json_int_t total_of(const json_t *tally, const char *count)
{
    return json_integer_value(member_of(tally, "total", count));
}

/* To the minute: the JSON has the rest. */
static void format_minute(const json_t *time, struct buf *out)
{
    struct slice text = json_slice(time), date = slice_take_until(&text, 'T');

    if (date.len)
        buf_printf(out, "%.*s %.*s", SLICE_ARG(date), SLICE_ARG(slice_head(text, 5)));
}

static void format_days(const json_t *seconds, struct buf *out)
{
    json_int_t days = json_integer_value(seconds) / (DAY_MS / SECOND_MS);

    if (days < 2)
        format_seconds(seconds, out);
    else
        buf_printf(out, "%" JSON_INTEGER_FORMAT " days", days);
}

static void format_obtainable(const json_t *grant, struct buf *out)
{
    if (strcmp(text_of(grant, "role"), "admin") == 0)
        buf_add_string(out, "(every scope)");
    else
        buf_add_string(out, text_of(grant, "scope"));
}

static void format_change(const json_t *span, struct buf *out)
{
    buf_add_string(out, text_of(span, "changed_by"));
    if (text_of(span, "reason")[0])
        buf_printf(out, ": %s", text_of(span, "reason"));
}

static void format_in_force(const json_t *span, struct buf *out)
{
    buf_add_string(out, "from ");
    format_minute(json_object_get(span, "from"), out);
    if (text_of(span, "until")[0]) {
        buf_add_string(out, " until ");
        format_minute(json_object_get(span, "until"), out);
    }
}

/* A preset may have a hundred. */
static void format_denials(const json_t *secret, struct buf *out)
{
    const json_t *rules = json_object_get(secret, "deny");

    if (json_array_size(rules) == 1)
        format_plain(json_array_get(rules, 0), out);
    else if (json_array_size(rules) > 1)
        buf_printf(out, "%zu rules, which --json lists", json_array_size(rules));
}

/* Only what departs from the default is worth a line. */
static void format_if_passed(const json_t *setting, struct buf *out)
{
    if (slice_is(json_slice(setting), "pass"))
        buf_add_string(out, "pass");
}

static void format_right(const json_t *item, struct buf *out)
{
    const char *kind = text_of(item, "kind");

    if (strcmp(kind, "grant") == 0)
        buf_printf(out, "%s may obtain %s", text_of(item, "identity"), text_of(item, "scope"));
    else if (strcmp(kind, "rule") == 0)
        buf_printf(out, "%s allows %s", text_of(item, "scope"), text_of(item, "rule"));
    else if (strcmp(kind, "token_rule") == 0)
        buf_printf(out, "%s was granted %s", text_of(item, "token_id"), text_of(item, "rule"));
    else
        buf_add_string(out, text_of(item, kind));
}

/* clang-format off */
#define COLUMNS(...) (const struct field[]){ __VA_ARGS__, { 0 } }
#define TOKEN_COUNTS \
    { "ISSUED", "issued", NULL }, { "CARRIED", "carried_over", NULL }, \
    { "ALLOWED", "allowed", NULL }, { "REFUSED", "refused", NULL }
#define FROM_UNTIL { "FROM", "from", format_minute }, { "UNTIL", "until", format_minute }

static const struct field *const GRANT_COLUMNS = COLUMNS(
    { "IDENTITY", "identity", NULL }, { "ROLE", "role", NULL },
    { "SCOPE", NULL, format_obtainable }, FROM_UNTIL, { "TOKENS", "tokens", NULL },
    { "REQUESTS", "requests", NULL }, { "GRANTED BY", NULL, format_change });

static const struct field *const TRUST_COLUMNS = COLUMNS(
    { "IDENTITY", "identity", NULL }, { "SCOPE", "scope", NULL }, FROM_UNTIL,
    { "OIDC TOKENS OF", "oidc", format_trust });

static const struct field *const SCOPE_FIELDS = COLUMNS(
    { "  Secret", "secret", NULL },
    { "  Allow", "allow", NULL },
    { "  Approve", "approve", NULL },
    { "  Deny", "deny", NULL },
    { "  Tunnel", "tunnel", NULL },
    { "  Foreign", "foreign_credentials", format_if_passed },
    { "  Narrowing", "mint", NULL },
    { "  Max uses", "max_uses", NULL },
    { "  Rate", "rate", NULL },
    { "  Max TTL", "max_ttl_seconds", format_seconds },
    { "  Lifetime", "max_lifetime_seconds", format_seconds });

static const struct field *const SECRET_FIELDS = COLUMNS(
    { "  Hosts", "hosts", format_host },
    { "  Deny", NULL, format_denials },
    { "  Cookies", "cookies", format_if_passed });

static const struct field *const UNUSED_COLUMNS = COLUMNS(
    { "KIND", "kind", NULL }, FROM_UNTIL, { "RIGHT", NULL, format_right });

static const struct field *const OVERDUE_COLUMNS = COLUMNS(
    { "SECRET", "secret", NULL }, { "LAST ROTATED", "rotated_at", format_minute },
    { "AGE", "age_seconds", format_days });

static const struct counted {
    const char *title, *key, *inner_key;
    const struct field *columns;
} COUNTED[] = {
    { "Who was given what, and why", "tokens", "groups", COLUMNS(
        TOKEN_COUNTS, { "ACTOR", "actor", NULL }, { "SUBJECT", "subject", NULL },
        { "SCOPES", "scopes", NULL }, { "REASON", "reason", NULL }) },
    { "Tokens by actor", "tokens", "by_actor", COLUMNS(TOKEN_COUNTS, { "ACTOR", "actor", NULL }) },
    { "Tokens by subject", "tokens", "by_subject", COLUMNS(
        TOKEN_COUNTS, { "SUBJECT", "subject", NULL }) },
    { "Tokens by scope", "tokens", "by_scope", COLUMNS(TOKEN_COUNTS, { "SCOPE", "scope", NULL }) },
    { "Tokens by reason", "tokens", "by_reason", COLUMNS(
        TOKEN_COUNTS, { "REASON", "reason", NULL }) },
    { "What they did", "requests", NULL, COLUMNS(
        { "ALLOWED", "allowed", NULL }, { "ACTOR", "actor", NULL }, { "SCOPE", "scope", NULL },
        { "METHOD", "method", NULL }, { "HOST", "host", NULL }) },
    { "Refused requests", "refusals", "requests", COLUMNS(
        { "REFUSED", "refused", NULL }, { "ACTOR", "actor", NULL }, { "SUBJECT", "subject", NULL },
        { "CODE", "code", NULL }, { "HOST", "host", NULL }) },
    { "Refused tokens", "refusals", "tokens", COLUMNS(
        { "REFUSED", "refused", NULL }, { "ACTOR", "actor", NULL }, { "SUBJECT", "subject", NULL },
        { "CODE", "code", NULL }, { "SCOPES", "scopes", NULL }) },
    { "Approvals", "approvals", NULL, COLUMNS(
        { "APPROVED", "approved", NULL }, { "DENIED", "denied", NULL }, { "USED", "used", NULL },
        { "BY", "decided_by", NULL }, { "SUBJECT", "subject", NULL }, { "SCOPE", "scope", NULL },
        { "RULE", "rule", NULL }) },
};
/* clang-format on */

static void print_heading(const char *title)
{
    print_blank_line();
    print_line("## %s", title);
    print_blank_line();
}

static void print_table(const char *title, const struct field *columns, const json_t *rows)
{
    struct table table = { .columns = columns };

    print_heading(title);
    table_print_rows(&table, rows);
    if (json_array_size(rows) == 0)
        print_line("None.");
}

static void print_counted(const struct counted *counted, const json_t *report)
{
    OWNED(buf_free) struct buf counts = BUF(KIB);
    const json_t *tally = counted->inner_key ? member_of(report, counted->key, counted->inner_key)
                                             : json_object_get(report, counted->key);
    const char *name = NULL;
    json_t *count = NULL;

    print_table(counted->title, counted->columns, json_object_get(tally, "items"));
    json_object_foreach (json_object_get(tally, "others"), name, count) {
        if (json_integer_value(count) > 0)
            buf_printf(&counts, "%s%" JSON_INTEGER_FORMAT " %s", counts.len ? ", " : "",
                       json_integer_value(count),
                       strcmp(name, "carried_over") == 0 ? "carried" : name);
    }
    if (counts.len)
        print_line("Not listed: %.*s. Raise --limit, or shorten the period.",
                   SLICE_ARG(buf_slice(&counts)));
}

static void print_version(const json_t *version, const struct field *fields)
{
    OWNED(buf_free) struct buf line = BUF(64 * KIB);

    buf_printf(&line, "%s, version %" JSON_INTEGER_FORMAT ", ", text_of(version, "name"),
               number_of(version, "version"));
    format_in_force(version, &line);
    buf_add_string(&line, ", by ");
    format_change(version, &line);
    if (!buf_ok(&line))
        output_note_no_memory();
    print_line("%.*s", SLICE_ARG(buf_slice(&line)));
    print_fields(fields, json_object_get(version, "definition"));
}

static void print_versions(const char *title, const struct field *fields, const json_t *versions)
{
    print_heading(title);
    for (size_t i = 0; i < json_array_size(versions); i++) {
        if (i > 0)
            print_blank_line();
        print_version(json_array_get(versions, i), fields);
    }
    if (json_array_size(versions) == 0)
        print_line("None.");
}

static void format_period(const json_t *report, struct buf *out)
{
    format_time(json_object_get(report, "since"), out);
    buf_add_string(out, " to ");
    format_time(json_object_get(report, "until"), out);
}

static void format_tokens(const json_t *tokens, struct buf *out)
{
    const json_t *all = json_object_get(tokens, "groups");

    buf_printf(out, "%" JSON_INTEGER_FORMAT " issued, %" JSON_INTEGER_FORMAT " carried over",
               total_of(all, "issued"), total_of(all, "carried_over"));
}

static void format_refusals(const json_t *refusals, struct buf *out)
{
    buf_printf(out, "%" JSON_INTEGER_FORMAT " of requests, %" JSON_INTEGER_FORMAT " of tokens",
               total_of(json_object_get(refusals, "requests"), "refused"),
               total_of(json_object_get(refusals, "tokens"), "refused"));
}

static void format_requests(const json_t *requests, struct buf *out)
{
    buf_printf(out, "%" JSON_INTEGER_FORMAT " allowed", total_of(requests, "allowed"));
}

static void format_findings(const json_t *report, struct buf *out)
{
    buf_printf(out, "%zu never used, %zu overdue for rotation",
               json_array_size(json_object_get(report, "unused")),
               json_array_size(member_of(report, "rotation", "overdue")));
}

static void format_gap(const json_t *gap, struct buf *out)
{
    if (text_of(gap, "from")[0]) {
        format_in_force(gap, out);
    } else {
        buf_add_string(out, "until ");
        format_minute(json_object_get(gap, "until"), out);
    }
    buf_printf(out, ". %s", text_of(gap, "detail"));
}

static void print_summary(const json_t *report)
{
    static const struct field fields[] = {
        { "Period", NULL, format_period },
        { "INCOMPLETE", "gaps", format_gap },
        { "Tokens", "tokens", format_tokens },
        { "Requests", "requests", format_requests },
        { "Refusals", "refusals", format_refusals },
        { "To review", NULL, format_findings },
        { 0 },
    };

    print_line("# Access review (times are UTC)");
    print_blank_line();
    print_fields(fields, report);
}

static void print_rotation(const json_t *rotation)
{
    static const struct field fields[] = {
        { "Overdue after", "max_age_seconds", format_days },
        { "Rotated elsewhere", "external", NULL },
        { 0 },
    };

    print_table("Secrets overdue for rotation", OVERDUE_COLUMNS,
                json_object_get(rotation, "overdue"));
    print_blank_line();
    print_fields(fields, rotation);
}

static void print_workloads(const json_t *access)
{
    OWNED(json_release) json_t *rows = json_array();

    for (size_t i = 0; i < json_array_size(access); i++) {
        if (json_object_get(json_array_get(access, i), "oidc"))
            json_append(&rows, json_incref(json_array_get(access, i)));
    }
    if (!rows)
        output_note_no_memory();
    if (json_array_size(rows) > 0)
        print_table("Which workloads those identities stood for", TRUST_COLUMNS, rows);
}

static bool handle_audit_report(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *report = NULL;

    if (!request_send(call, "GET", "/v1/audit/report", &report, err))
        return false;
    if (printed_as_json(call, report))
        return true;
    print_summary(report);
    print_table("Who could obtain what", GRANT_COLUMNS, json_object_get(report, "access"));
    print_blank_line();
    print_line("The broker's own user could always obtain every scope.");
    print_workloads(json_object_get(report, "access"));
    for (size_t i = 0; i < COUNT(COUNTED); i++)
        print_counted(&COUNTED[i], report);
    print_table("Granted and never used", UNUSED_COLUMNS, json_object_get(report, "unused"));
    print_rotation(json_object_get(report, "rotation"));
    print_versions("What each scope allowed", SCOPE_FIELDS, json_object_get(report, "scopes"));
    print_versions("Where each secret could go", SECRET_FIELDS, json_object_get(report, "secrets"));
    return true;
}

/* clang-format off */
const struct command audit_review_commands[] = {
    {
        .name = "audit report",
        .summary = "Review who could obtain what in a period, and what they did with it",
        .flags = FLAGS(
            TIME("since", "since", "A duration ago, a date or a time (default: 90d before the end)"),
            TIME("until", "until", "The end, which is not included (default: now)"),
            DURATION("max-secret-age", "max_secret_age_seconds",
                     "An older secret is overdue (default: 90d)"),
            NUMBER("limit", "limit", "The most rows in a table of counts (default: 100)")),
        .details =
            "Also lists the rights that were never used, refusals, approvals, and the secrets\n"
            "that are overdue for rotation. It says first if part of the period is missing.\n",
        .example =
            "locum audit report --since 30d\n"
            "locum audit report --since 2026-01-01 --until 2026-04-01 --json >q1.json",
        .handle = handle_audit_report,
    },
    { 0 },
};
/* clang-format on */
