/* locum preset */
#include "clients/cli/commands.h"
#include "clients/cli/mint.h"
#include "clients/cli/request.h"
#include "clients/cli/secret.h"
#include "clients/output.h"

#define PRESETS "/v1/presets"

static void format_source(const json_t *preset, struct buf *out)
{
    buf_add_string(out, json_object_get(preset, "file") ? "yours" : "built in");
}

static void format_purpose(const json_t *preset, struct buf *out)
{
    if (json_object_get(preset, "problem"))
        buf_printf(out, "UNUSABLE: %s: %s", text_of(preset, "file"), text_of(preset, "problem"));
    else
        buf_add_string(out, text_of(preset, "description"));
}

static void format_use(const json_t *preset, struct buf *out)
{
    const json_t *egress = json_object_get(preset, "egress");
    const char *name = text_of(preset, "name");
    enum secret_kind kind;
    struct err no_kind;

    if (egress)
        buf_printf(out, "locum scope add %s --preset %s", name, name);
    else
        buf_printf(out, "locum secret add %s", name);
    if (egress ? !text_of(egress, "discover")[0] : text_of(preset, "needs_host")[0])
        buf_add_string(out, " --host HOST");
    if (!kind_find(slice_of(text_of(preset, "kind")), &kind, &no_kind))
        return;
    for (const struct setting *setting = kind_of(kind)->settings; setting->name; setting++) {
        if (kind != KIND_GOOGLE && setting->required &&
            !json_object_get(json_object_get(preset, "mint"), setting->name))
            buf_printf(out, " --set %s=VALUE", setting->name);
    }
    if (kind == KIND_GOOGLE || kind == KIND_GITHUB_APP)
        buf_add_string(out, " <KEY_FILE");
}

static const struct field columns[] = {
    { "NAME", "name", NULL },
    { "SOURCE", NULL, format_source },
    { "DESCRIPTION", NULL, format_purpose },
    { 0 },
};

static const struct field details[] = {
    { "Name", "name", NULL },
    { "Description", "description", NULL },
    { "File", "file", NULL },
    { "Use", NULL, format_use },
    { "Needs a host", "needs_host", NULL },
    { "Kind", "kind", NULL },
    { "Settings", "mint_lines", NULL },
    { "Placeholder", "parts", format_part },
    { "Hosts", "hosts", format_host_and_slots },
    { "Cookies", "cookies", NULL },
    { "Masked fields", "mask_fields", NULL },
    { "Deny", "deny", NULL },
    { 0 },
};

static const struct field rules[] = {
    { "  Hosts from", "discover", NULL },
    { "  Allow", "allow", NULL },
    { "  Approve", "approve", NULL },
    { "  Deny", "deny", NULL },
    { "  Max uses", "max_uses", NULL },
    { "  Narrowed to", "mint_lines", NULL },
    { 0 },
};

static void print_template(const json_t *preset)
{
    OWNED(buf_free) struct buf flags = BUF(64 * KIB);
    json_t *template = json_object_get(preset, "template");
    const char *name = NULL;
    json_t *form = NULL;

    json_object_foreach (json_object_get(template, "params"), name, form)
        buf_printf(&flags, " --param %s=%.*s", name, SLICE_ARG(json_slice(form)));
    if (!buf_ok(&flags))
        output_note_no_memory();
    print_line("Scope from --preset %s%.*s", text_of(preset, "name"), SLICE_ARG(buf_slice(&flags)));
    mint_spell_out(template);
    print_fields(rules, template);
}

static bool handle_preset_list(struct call *call, struct err *err)
{
    return request_list(call, PRESETS, columns, "There are no presets.", err);
}

static bool handle_preset_show(struct call *call, struct err *err)
{
    OWNED(json_release) json_t *preset = NULL;
    const char *suffix = NULL;
    json_t *scope = NULL;

    if (!request_item(call, "GET", PRESETS, NULL, &preset, err))
        return false;
    if (printed_as_json(call, preset))
        return true;
    mint_spell_out(preset);
    print_fields(details, preset);
    if (json_object_get(preset, "egress")) {
        print_line("Scope");
        print_fields(rules, json_object_get(preset, "egress"));
    }
    json_object_foreach (json_object_get(preset, "scopes"), suffix, scope) {
        print_line("Scope %s:%s", text_of(preset, "name"), suffix);
        mint_spell_out(scope);
        print_fields(rules, scope);
    }
    if (json_is_object(json_object_get(preset, "template")))
        print_template(preset);
    return true;
}

/* clang-format off */
const struct command preset_commands[] = {
    {
        .name = "preset list",
        .summary = "List the presets, built in and your own",
        .details = "Your own are presets/NAME.json, beside config.json.\n",
        .example = "locum preset list",
        .handle = handle_preset_list,
    }, {
        .name = "preset show",
        .summary = "Show a preset's hosts, slots, variables and rules",
        .arguments = { "NAME" },
        .example = "locum preset show github",
        .handle = handle_preset_show,
    },
    { 0 },
};
/* clang-format on */
