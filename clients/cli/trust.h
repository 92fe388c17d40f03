/* clients/cli/trust.h: an identity's `oidc`, from flags and for people. */
#pragma once
#include "clients/cli/call.h"

/* Sets request's `oidc` to before's with the --oidc-… flags applied, if any was given. before may
 * be NULL. */
MUST_USE bool trust_add_flags(const struct call *call, const json_t *before, json_t *request,
                              struct err *err);

/* In a line, as a field's format. */
void format_trust(const json_t *trust, struct buf *out);

/* Prints nothing if the identities have the same one. */
void trust_print_change(const json_t *before, const json_t *after);
