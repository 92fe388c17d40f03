/* The commands about the root CA. */
#include "clients/cli/ca.h"

#include "clients/cli/commands.h"
#include "clients/cli/request.h"
#include "clients/output.h"

static bool is_rotating(const json_t *roots)
{
    return json_is_object(json_object_get(roots, "next_root"));
}

void format_roots(const json_t *roots, struct buf *out)
{
    if (is_rotating(roots)) {
        buf_add_string(out, "being rotated; the old root retires at ");
        format_time(json_object_get(roots, "overlap_ends_at"), out);
    } else {
        buf_add_string(out, "valid until ");
        format_time(json_object_get(json_object_get(roots, "root"), "expires_at"), out);
    }
}

static void format_fingerprint(const json_t *root, struct buf *out)
{
    buf_printf(out, "SHA-256 %s", text_of(root, "sha256"));
}

static void print_roots(const json_t *roots)
{
    static const struct field fields[] = {
        { "Root", "root", format_fingerprint },
        { "Next root", "next_root", format_fingerprint },
        { "CA", NULL, format_roots },
        { 0 },
    };

    print_fields(fields, roots);
}

static bool handle_show(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *ca = NULL;

    if (!request_send(call, "GET", "/v1/ca", &ca, err))
        return false;
    if (!printed_as_json(call, ca))
        print_roots(json_object_get(ca, "roots"));
    return true;
}

static bool handle_export(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *ca = NULL;

    if (!request_send(call, "GET", "/v1/ca", &ca, err))
        return false;
    if (!printed_as_json(call, ca))
        print_lines("", text_of(ca, "certificate"));
    return true;
}

static bool change_roots(struct call *call, const char *path, struct err *err)
{
    OWNED(json_release) json_t *ca = NULL;

    if (!request_send(call, "POST", path, &ca, err))
        return false;
    if (printed_as_json(call, ca))
        return true;

    const json_t *roots = json_object_get(ca, "roots");
    print_line("%s", is_rotating(roots) ? "Published a new root beside the old one."
                                        : "Retired the old root, and erased its key.");
    print_roots(roots);
    print_note("%s", is_rotating(roots)
                         ? "Before then, give the output of 'locum ca export' to clients that "
                           "keep a copy."
                         : "Agents that lack the new root must start again. Replace each copy "
                           "of the old one with the output of 'locum ca export'.");
    return true;
}

static bool handle_rotate(struct call *call, struct err *err)
{
    return change_roots(call, "/v1/ca/rotate", err);
}

static bool handle_retire(struct call *call, struct err *err)
{
    return change_roots(call, "/v1/ca/retire", err);
}

/* clang-format off */
const struct command ca_commands[] = {
    {
        .name = "ca export",
        .summary = "Print the root certificates that clients must trust",
        .example = "locum ca export >locum-ca.pem",
        .handle = handle_export,
    }, {
        .name = "ca show",
        .summary = "Show the roots' fingerprints, and any rotation",
        .example = "locum ca show",
        .handle = handle_show,
    }, {
        .name = "ca rotate",
        .summary = "Make a new root, which takes over after an overlap",
        .flags = FLAGS(
            DELAY("overlap", "overlap_seconds", "How long the old root serves (default: 7d)"),
            REASON),
        .details =
            "Meanwhile clients are given both roots. If the key may have been stolen, use\n"
            "--overlap 0: agents that are running then fail, until they start again.\n",
        .example = "locum ca rotate --overlap 2d",
        .handle = handle_rotate,
    }, {
        .name = "ca retire",
        .summary = "End a rotation's overlap now",
        .flags = FLAGS(REASON),
        .example = "locum ca retire",
        .handle = handle_retire,
    },
    { 0 },
};
/* clang-format on */
