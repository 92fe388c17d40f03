/* locum manual: man pages, made from the command table. There is locum(1), and one for each group
 * of commands. */
#include <stdlib.h>

#include "clients/cli/commands.h"
#include "clients/cli/help.h"
#include "clients/output.h"
#include "common/clock.h"
#include "common/file.h"

#define PAGE_MAX_LEN MIB
#define PAGE_MODE 0644
#define SOURCE_WIDTH 76

/* `make uninstall` knows the pages by this line. */
#define MARK ".\\\" Made by locum manual.\n"

static const char DESCRIPTION[] =
    "Locum keeps real credentials, and gives agents short-lived placeholders. Its proxy checks\n"
    "each request against the token's scopes, puts the real credential in, and records what\n"
    "happened in a signed audit.\n"
    "\n"
    "Commands talk to the local daemon, and start it when they need it. Flags go before or after\n"
    "arguments, as '--flag value' or '--flag=value'. A flag shown with ... can be repeated.\n"
    "A DURATION is like 90s, 15m, 1h30m or 7d.\n";

struct term {
    const char *name, *meaning;
};

static const struct term variables[] = {
    { "LOCUM_HOME", "One folder for all of the local daemon's files." },
    { "LOCUM_URL", "Use the broker at this URL, and start nothing." },
    { "LOCUM_KEY_FILE", "A file with an identity's key. It goes with LOCUM_URL." },
    { "LOCUM_OIDC_TOKEN_FILE", "A file with a workload's OIDC token, in place of LOCUM_KEY_FILE." },
    { "LOCUM_CA_FILE", "The CA of that broker's certificate, in place of the system's roots." },
    { "NO_COLOR", "Unless it is empty, print no colour." },
    { "COLUMNS", "Fit tables to this width, in place of the terminal's." },
    { 0 },
};

static const struct term files[] = {
    { "~/.config/locum", "config.json, your presets, and the key that unlocks the store." },
    { "~/.local/share/locum", "The store." },
    { "~/.local/state/locum", "The daemon's log, and its root certificate." },
    { 0 },
};

static const struct term exit_statuses[] = {
    { "0", "Success." },
    { "1", "Failure." },
    { "2", "A mistake on the command line; nothing was changed." },
    { 0 },
};

/* Roff would set some of these as typography, which no shell takes. */
static void add_text(struct slice text, struct buf *page)
{
    static const char *const escapes[128] = {
        ['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha",
    };

    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];

        if (byte < COUNT(escapes) && escapes[byte])
            buf_add_string(page, escapes[byte]);
        else
            buf_add_byte(page, byte);
    }
}

static void add_line(const char *before, struct slice text, const char *after, struct buf *page)
{
    buf_add_string(page, !before[0] && slice_starts(text, S(".")) ? "\\&" : before);
    add_text(text, page);
    buf_printf(page, "%s\n", after);
}

/* As a line of running text, folded for those who read the source. */
static void add_prose(struct slice text, const char *after, struct buf *page)
{
    OWNED(buf_free) struct buf escaped = BUF(PAGE_MAX_LEN);

    add_text(text, &escaped);
    buf_add_string(&escaped, after);
    if (!buf_ok(&escaped))
        output_note_no_memory();
    for (struct slice rest = buf_slice(&escaped); rest.len;) {
        struct slice line = slice_take_until(&rest, ' ');

        for (struct slice ahead = rest; ahead.len; rest = ahead) {
            size_t len = line.len + 1 + slice_take_until(&ahead, ' ').len;

            if (len > SOURCE_WIDTH)
                break;
            line.len = len;
        }
        buf_printf(page, "%s%.*s\n", slice_starts(line, S(".")) ? "\\&" : "", SLICE_ARG(line));
    }
}

static void add_paragraphs(const char *text, struct buf *page)
{
    for (struct slice rest = slice_of(text); rest.len;) {
        struct slice line = slice_take_until(&rest, '\n');

        if (line.len)
            add_prose(slice_trim(line), "", page);
        else
            buf_add_string(page, ".PP\n");
    }
}

static void add_example(const char *text, struct buf *page)
{
    buf_add_string(page, ".RS 4\n.nf\n");
    for (struct slice rest = slice_of(text); rest.len;)
        add_line("", slice_take_until(&rest, '\n'), "", page);
    buf_add_string(page, ".fi\n.RE\n");
}

static void add_terms(const char *section, const struct term *terms, struct buf *page)
{
    buf_printf(page, ".SH %s\n", section);
    for (const struct term *term = terms; term->name; term++) {
        add_line(".TP\n.B ", slice_of(term->name), "", page);
        add_paragraphs(term->meaning, page);
    }
}

static void add_flags(const struct flag *flags, struct buf *page)
{
    for (const struct flag *flag = flags; flag && flag->name; flag++) {
        struct slice value = slice_of(flag->value);

        buf_add_string(page, ".TP\n\\fB\\-\\-");
        add_text(slice_of(flag->name), page);
        buf_add_string(page, value.len ? "\\fR \\fI" : "");
        while (slice_has(value, '|')) {
            add_text(slice_take_until(&value, '|'), page);
            buf_add_string(page, "|\\:"); /* a long list of choices may break there */
        }
        add_text(value, page);
        buf_printf(page, "\\fR%s\n", flag->type == FLAG_LIST ? "..." : "");
        add_prose(slice_of(flag->help), ".", page);
    }
}

/* group is empty for locum(1). */
static void add_head(struct slice group, struct slice summary, const char *date, struct buf *page)
{
    buf_printf(page, MARK ".TH LOCUM%s", group.len ? "-" : "");
    for (size_t i = 0; i < group.len; i++)
        buf_add_byte(page, ascii_upper(group.ptr[i]));
    buf_printf(page, " 1 %.10s \"Locum " LOCUM_VERSION "\" \"Locum Manual\"\n", date);
    buf_printf(page, ".nh\n.ad l\n.SH NAME\nlocum%s%.*s \\-\n", group.len ? "\\-" : "",
               SLICE_ARG(group));
    add_prose(summary, "", page);
}

static void add_synopsis(const struct command *command, struct buf *page)
{
    OWNED(buf_free) struct buf usage = BUF(PAGE_MAX_LEN);

    help_add_usage(command, &usage);
    if (!buf_ok(&usage))
        output_note_no_memory();
    add_line(".B locum ", slice_of(command->name), "", page);
    add_prose(slice_trim(buf_slice(&usage)), "", page);
}

static void add_description(const struct command *command, struct buf *page)
{
    if (command_verb(command).len)
        add_line(".SS locum ", slice_of(command->name), "", page);
    add_prose(slice_of(command->summary), ".", page);
    if (command->details) {
        buf_add_string(page, ".PP\n");
        add_paragraphs(command->details, page);
    }
    add_flags(command->flags, page);
    buf_add_string(page, ".PP\nExample:\n");
    add_example(command->example, page);
}

static void add_group_page(const struct command *leader, const char *date, struct buf *page)
{
    struct slice group = command_group(leader);

    add_head(group, slice_of(command_group_summary(leader)), date, page);
    for (const struct command *command = leader; command; command = command_next(command)) {
        if (slice_equal(command_group(command), group)) {
            buf_add_string(page, command == leader ? ".SH SYNOPSIS\n" : ".br\n");
            add_synopsis(command, page);
        }
    }
    buf_add_string(page, ".SH DESCRIPTION\n");
    for (const struct command *command = leader; command; command = command_next(command)) {
        if (slice_equal(command_group(command), group))
            add_description(command, page);
    }
    buf_add_string(page, ".SH COMMON FLAGS\n");
    add_flags(common_flags, page);
    buf_add_string(page, ".SH SEE ALSO\n.BR locum (1)\n");
}

static void add_main_page(const char *date, struct buf *page)
{
    add_head(S(""), S("a credential broker for AI agents"), date, page);
    buf_add_string(page, ".SH SYNOPSIS\n.B locum\nCOMMAND [FLAGS]\n.SH DESCRIPTION\n");
    add_paragraphs(DESCRIPTION, page);
    add_flags(common_flags, page);
    buf_add_string(page, ".SH COMMANDS\n");
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        add_line(".TP 19\n.B ", slice_of(command->name), "", page);
        add_prose(slice_of(command->summary), ".", page);
    }
    add_terms("ENVIRONMENT", variables, page);
    add_terms("FILES", files, page);
    add_terms("EXIT STATUS", exit_statuses, page);
    buf_add_string(page, ".SH EXAMPLES\n");
    add_example(HELP_FIRST_EXAMPLE, page);
    buf_add_string(page, ".SH SEE ALSO\n");
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (command_leads_group(command))
            add_line(".BR locum\\-", command_group(command), " (1),", page);
    }
    buf_add_string(page, "and the guides in\n.IR share/doc/locum .\n");
}

/* Of today, or of $SOURCE_DATE_EPOCH for a reproducible build. */
static void find_date(char out[TIME_TEXT_SIZE])
{
    uint64_t seconds;

    if (slice_to_u64(slice_of(getenv("SOURCE_DATE_EPOCH")), INT64_MAX / SECOND_MS, &seconds))
        time_format((int64_t)seconds * SECOND_MS, out);
    else
        time_format(clock_wall_ms(), out);
}

/* leader is NULL for locum(1). */
static bool write_page(const struct call *call, const struct command *leader, struct err *err)
{
    OWNED(buf_free) struct buf page = BUF(PAGE_MAX_LEN);
    OWNED(buf_free) struct buf path = BUF(PAGE_MAX_LEN);
    struct slice group = leader ? command_group(leader) : S("");
    char date[TIME_TEXT_SIZE];

    find_date(date);
    if (leader)
        add_group_page(leader, date, &page);
    else
        add_main_page(date, &page);
    buf_printf(&path, "%s/locum%s%.*s.1", call->arguments[0], leader ? "-" : "", SLICE_ARG(group));

    const char *file = buf_string(&path);

    if (!file || !buf_ok(&page))
        return fail_memory(err);
    if (!file_write(file, buf_slice(&page), PAGE_MODE, err))
        return fail_hint(err, "Name a folder that exists, and that you can write to.");
    if (call->json) {
        OWNED(json_release) json_t *written = json_pack("{s:s}", "file", file);

        print_json(written);
    }
    return true;
}

static bool handle_manual(struct call *call, struct err *err)
{
    if (!write_page(call, NULL, err))
        return false;
    for (const struct command *command = command_first(); command;
         command = command_next(command)) {
        if (command_leads_group(command) && !write_page(call, command, err))
            return false;
    }
    if (!call->json)
        print_line("Wrote locum.1, and a page for each group of commands, in %s.",
                   call->arguments[0]);
    return true;
}

/* clang-format off */
const struct command manual_commands[] = {
    {
        .name = "manual",
        .summary = "Write the man pages into a folder",
        .arguments = { "FOLDER" },
        .details = "'make install' does this for you.\n",
        .example = "mkdir -p ~/.local/share/man/man1 && locum manual ~/.local/share/man/man1",
        .handle = handle_manual,
    },
    { 0 },
};
/* clang-format on */
