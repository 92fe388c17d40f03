/* broker/api/handlers.h: the handler of each route, by the file that holds it. */
#pragma once
#include "broker/api/call.h"

/* service.c */
api_handler status_show, broker_stop, presets_list, preset_show;

/* ca.c */
api_handler ca_show, ca_start_rotation, ca_end_overlap;

/* secrets.c */
api_handler secret_add, secrets_list, secret_show, secret_rotate, secret_remove;

/* login.c */
api_handler login_start, login_finish;

/* import.c */
api_handler secrets_import;

/* scopes.c */
api_handler scope_add, scopes_list, scope_show, scope_edit, scope_remove;

/* identities.c */
api_handler identity_add, identities_list, identity_show, identity_edit, identity_rotate,
    identity_remove, whoami;

/* policy_file.c, apply.c, suggest.c */
api_handler policy_export, policy_apply, token_suggest;

/* issue.c */
api_handler token_issue;
void token_refused(struct call *call, const struct err *refusal);

/* tokens.c */
api_handler tokens_list, token_show, token_renew;

/* revoke.c */
api_handler token_revoke, tokens_revoke;

/* approvals.c */
api_handler approvals_list, approval_show, approval_approve, approval_deny;

/* runs.c */
api_handler run_start, run_end;

/* canaries.c */
api_handler canary_add, canaries_list, canary_remove;

/* injectors.c */
api_handler injectors_list;

/* webhooks.c */
api_handler webhooks_test;

/* match.c */
api_handler secrets_match;

/* explain.c */
api_handler explain;

/* audit.c */
api_handler audit_list, audit_traffic;

/* audit_proof.c */
api_handler audit_chain_show, audit_checkpoint, audit_chain_verify, audit_prune;

/* audit_export.c */
api_handler audit_export;

/* audit_review.c */
api_handler audit_review;

/* audit_tail.c */
api_handler audit_tail;

/* maintenance.c */
api_handler key_rotate, backup, restore;
