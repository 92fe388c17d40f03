/* broker/api/call.h: one call to the admin API, and what its handlers share. */
#pragma once
#include "broker/broker.h"
#include "broker/document.h"
#include "broker/http.h"
#include "common/clock.h"
#include "store/rows.h"
#include "store/sessions.h"

#define REASON_MAX_LEN 1024
#define SECONDS_MAX (INT64_C(36500) * 24 * 60 * 60)

extern const struct err_kind ERR_FORBIDDEN; /* 403 */

enum role {
    ROLE_ADMIN,
    ROLE_AUDITOR,
    ROLE_APPROVER,
    ROLE_AGENT,
};

/* By enum role; ends with NULL. */
extern const char *const ROLE_NAMES[];

/* What a caller with no key of its own has shown. See workload.h. */
enum proof {
    PROOF_NONE = 0,
    PROOF_OIDC_TOKEN = 1,
    PROOF_RENEWAL_KEY = 2,
};

struct workload {
    enum proof proof;
    char job_id[ID_SIZE];
    json_t *claims;         /* of the OIDC token */
    char token_id[ID_SIZE]; /* of the renewal key */
};

struct call {
    struct broker *broker;
    const struct http_request *request;
    struct http_response *response;

    enum role role;
    json_t *identity;         /* NULL for the daemon's own user; never changed: it is shared */
    struct store_actor actor; /* its name is NULL while the caller is unknown */
    struct session session;   /* its id is empty unless the key is a session's or a link's */
    struct workload workload;
    const char *proxy_url; /* of the remote injector that an agent calls through, or NULL */

    const char *name; /* what the path has in place of the route's parameter */
    json_t *query, *body;
    struct arena arena;
};

/* False sends err. A handler's reply is made before its change commits, so that a change is never
 * left unreported for lack of memory. */
typedef bool api_handler(struct call *call, struct err *err);

/* Sets role, identity, actor, session and workload. A key that is known but unusable fails with
 * the actor set. */
MUST_USE bool call_authenticate(struct call *call, bool takes_link, struct err *err);

/* Hold one at a time: PostgreSQL's readers are few, and callers who each wait for a second one
 * would keep the injectors from their leases. */
MUST_USE bool call_read(struct call *call, struct store_txn **out, struct err *err);

/* Checks the caller's key again, so that nothing is changed after it has stopped working. */
MUST_USE bool call_write(struct call *call, struct store_txn **out, struct err *err);

/* The same check, then work, in a commit that other calls may share. Injectors are not told. */
typedef bool call_work(struct call *call, struct store_txn *txn, struct err *err);
MUST_USE bool call_write_grouped(struct call *call, call_work *work, struct err *err);

/* For a change that takes access away. No other role can spend all that an admin may need. */
void call_use_reserve(const struct call *call, struct store_txn *txn);

/* store_audit by the caller, with pasted credentials masked. It takes fields. */
MUST_USE bool call_audit(struct call *call, struct store_txn *txn, const char *type, json_t *fields,
                         struct err *err);

/* Commits, then waits until the injector has acted on it. */
MUST_USE bool call_commit(struct call *call, struct store_txn **txn, struct err *err);

/* Takes document, and reads NULL as a lack of memory. */
MUST_USE bool call_reply(struct call *call, unsigned status, json_t *document, struct err *err);

/* Free text from object[key], with pasted credentials masked. Leaves *out if there is none. */
MUST_USE bool call_text(struct call *call, const json_t *object, const char *key, size_t max_len,
                        const char **out, struct err *err);
/* The same, inside txn: a writer must not wait for a reader. */
MUST_USE bool call_text_in(struct call *call, struct store_txn *txn, const json_t *object,
                           const char *key, size_t max_len, const char **out, struct err *err);

/* The `name` of a new thing in the body. what names the thing in errors. */
MUST_USE bool call_new_name(struct call *call, const char *what, bool with_colon, const char **out,
                            struct err *err);

/* Fails if the body has a `version` that is not the row's. what names the thing in errors. */
MUST_USE bool call_check_version(const struct call *call, const char *what, const json_t *row,
                                 struct err *err);

/* A number in the query, from min to max. Leaves *out if there is none. */
MUST_USE bool call_number(const struct call *call, const char *key, int64_t min, int64_t max,
                          int64_t *out, struct err *err);
/* The query's `limit`. */
MUST_USE bool call_limit(const struct call *call, size_t *out, struct err *err);
/* The query's `cursor`, where that is a number; or 0. */
MUST_USE bool call_cursor(const struct call *call, int64_t *out, struct err *err);

/* Replies with a page of a list that is not in the store. Reads NULL as a lack of memory. */
MUST_USE bool call_reply_page(struct call *call, const json_t *all, struct err *err);

/* A row as the API shows it. Caller owns *out. */
typedef bool row_view(struct store_txn *txn, const json_t *row, json_t **out, struct err *err);

/* Replies with a page of rows, or with the one that the path names. */
MUST_USE bool call_list(struct call *call, enum store_kind kind, struct store_filter filter,
                        row_view *view, struct err *err);
MUST_USE bool call_show(struct call *call, enum store_kind kind, row_view *view, struct err *err);

/* The view of a row that is about to be removed, even if it is damaged. Caller owns *out. */
MUST_USE bool view_for_removal(struct store_txn *txn, enum store_kind kind, const char *name,
                               row_view *view, json_t **out, struct err *err);

/* Adds the row's `created_at` and `updated_at`. */
MUST_USE bool view_add_times(json_t *view, const json_t *row, struct err *err);
