/* clients/api.h: calls to the admin API: on the local daemon's socket, or at $LOCUM_URL. */
#pragma once
#include <stdatomic.h>

#include "common/id.h"
#include "common/json.h"
#include "common/paths.h"

/* No broker answered. A broker's own refusals are ERR_NOT_FOUND, ERR_CONFLICT, ERR_INTERNAL if
 * trying again may help, and otherwise ERR_INVALID. */
extern const struct err_kind ERR_NOT_RUNNING; /* nothing listens, so nothing was sent */
extern const struct err_kind ERR_UNREACHABLE;

/* Whether a call that failed in this way is worth making again. */
bool api_failure_may_pass(const struct err *err);

/* What renews and ends the token that an OIDC token was traded for, once that has expired. It is
 * taken out of the broker's answer, so that it is never printed or passed on. */
struct renewal_key {
    char token_id[ID_SIZE], key[4 * ID_SIZE];
};

/* Zeroed, it is closed. */
struct api {
    const char *url;     /* NULL for the local daemon; the next three go with it */
    const char *key;     /* or an OIDC token */
    const char *ca_file; /* NULL: the system's roots */
    bool is_loopback;
    struct renewal_key *renewal; /* NULL unless key is an OIDC token */
    struct paths paths;          /* of the local daemon */
    long timeout_ms;             /* of each call; 0: none, and a terminal shows the wait */
    const atomic_bool *cancel;   /* may be NULL; once it is true, calls give up within a second */
    struct arena arena;
};

/* Reads the environment, and sends and starts nothing. Call api_close whatever the result. */
MUST_USE bool api_open(struct api *out, struct err *err);
void api_close(struct api *api);

/* Whether api_open would read the key from a pipe, which gives it only once, and may wait. */
bool api_key_is_piped(void);

/* Makes every later api_open use that file, unless path is NULL. Call it before any thread starts.
 */
MUST_USE bool api_use_oidc_token(const char *path, struct err *err);

/* Fails with ERR_NOT_RUNNING if the local daemon does not listen. */
MUST_USE bool api_check_listening(const struct api *api, struct err *err);

/* members, which may be NULL, are the query of a GET or DELETE and the body of anything else.
 * Caller owns *answer, an object. */
MUST_USE bool api_call(const struct api *api, const char *method, const char *path,
                       const json_t *members, json_t **answer, struct err *err);

/* Calls "COLLECTION/NAME" or, unless action is NULL, "COLLECTION/NAME/ACTION". */
MUST_USE bool api_call_item(const struct api *api, const char *method, const char *collection,
                            const char *name, const char *action, const json_t *members,
                            json_t **answer, struct err *err);

/* Sets err from a problem document. False, leaving err alone, if it is not one. */
bool problem_read(const json_t *problem, const struct err_kind *kind, struct err *err);
