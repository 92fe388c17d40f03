/* Every table of commands, in the order in which help lists them. */
#include "clients/cli/commands.h"

extern const struct command apply_commands[];
extern const struct command approval_commands[];
extern const struct command audit_commands[];
extern const struct command audit_export_commands[];
extern const struct command audit_proof_commands[];
extern const struct command audit_review_commands[];
extern const struct command ca_commands[];
extern const struct command canary_commands[];
extern const struct command console_commands[];
extern const struct command completion_commands[];
extern const struct command doctor_commands[];
extern const struct command explain_commands[];
extern const struct command injector_commands[];
extern const struct command help_commands[];
extern const struct command identity_commands[];
extern const struct command import_commands[];
extern const struct command login_commands[];
extern const struct command manual_commands[];
extern const struct command mcp_commands[];
extern const struct command preset_commands[];
extern const struct command run_commands[];
extern const struct command scope_commands[];
extern const struct command secret_commands[];
extern const struct command secret_test_commands[];
extern const struct command service_commands[];
extern const struct command store_commands[];
extern const struct command token_commands[];
extern const struct command webhook_commands[];

/* clang-format off */
const struct command *const command_tables[] = {
    secret_commands,
    import_commands,
    login_commands,
    secret_test_commands,
    preset_commands,
    scope_commands,
    explain_commands,
    apply_commands,
    run_commands,
    token_commands,
    mcp_commands,
    approval_commands,
    canary_commands,
    webhook_commands,
    injector_commands,
    audit_commands,
    audit_review_commands,
    audit_export_commands,
    audit_proof_commands,
    identity_commands,
    console_commands,
    service_commands,
    doctor_commands,
    ca_commands,
    store_commands,
    completion_commands,
    manual_commands,
    help_commands,
    NULL,
};
/* clang-format on */

const struct group command_groups[] = {
    { "approval", "Decide on what agents ask for" },
    { "audit", "Search, export, verify and review the audit" },
    { "ca", "Export and rotate the root certificate" },
    { "canary", "Make and watch decoy credentials" },
    { "identity", "Manage the callers of the admin API" },
    { "injector", "Look at the proxies that serve this store" },
    { "preset", "Look at the ready-made definitions of services" },
    { "scope", "Name and change the sets of requests that tokens may make" },
    { "secret", "Store, test and rotate credentials" },
    { "session", "List and end sessions of the console" },
    { "store", "Move the store to PostgreSQL" },
    { "token", "Issue, list, renew and revoke tokens" },
    { 0 },
};

const struct flag common_flags[] = {
    SWITCH("json", "Print JSON; a list has one object a line"),
    SWITCH("help", "Show this help"),
    { 0 },
};
