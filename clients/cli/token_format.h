/* clients/cli/token_format.h: `token issue --format`: a token as the variables of a sandbox that
 * is not Locum's. See docs/outside.md. */
#pragma once
#include "clients/api.h"
#include "clients/cli/call.h"
#include "common/environment.h"

/* Refuses a wrong use of --format, --ca-file and --stubs, before there is a token to lose. */
MUST_USE bool token_format_check(const struct call *call, struct err *err);

/* Prints the variables, and on standard error what else the sandbox needs. It then closes
 * standard output, so that a reader need not wait for --keep-alive to end. */
MUST_USE bool token_format_print(const struct call *call, const struct api *api,
                                 const json_t *token, struct err *err);

/* Writes the token's stub files if --stubs says where, and sets the variables that lead to them. */
MUST_USE bool token_write_stubs(const struct call *call, const json_t *token,
                                struct environment *environment, struct err *err);

/* Prints "export NAME=VALUE" for a POSIX shell. */
void print_export(const char *indent, struct slice name, struct slice value);

/* Whether an agent can read the broker's own ca.pem. A service's folder is closed to others. */
bool token_ca_is_readable(const struct api *api);
