/* broker/mint/token_answer.h: reading what an OAuth token endpoint answers (RFC 6749 5.1, 5.2).
 * An issuer may echo what it was sent, so no text of its own ever reaches an error. */
#pragma once
#include "broker/fetch.h"
#include "common/clock.h"
#include "common/json.h"

#define TOKEN_ANSWER_MAX_SIZE (64 * KIB)
#define TOKEN_MAX_LIFETIME_MS (30 * DAY_MS)

/* Why an issuer refused. */
enum token_fault {
    TOKEN_FAULT_PASSING,  /* or not understood: trying again may help */
    TOKEN_FAULT_GRANT,    /* the code, refresh token or assertion is no good */
    TOKEN_FAULT_SETTINGS, /* the client, its secret or its scopes are no good */
    TOKEN_FAULT_PENDING,  /* the device flow's user has not yet decided */
    TOKEN_FAULT_TOO_FAST, /* the same, and it is asked too often */
};

/* Zeroed, it is empty. The strings are the document's. */
struct token_answer {
    json_t *document;
    const char *access_token;
    const char *refresh_token; /* or NULL. It may be set after a failure too, and must be kept. */
    int64_t lifetime_ms;       /* from when the request was sent */
    enum token_fault fault;    /* after a failure */
};

void token_answer_free(struct token_answer *answer);

/* Fails with ERR_INVALID unless there is a usable access token. Call token_answer_free whatever
 * the result. */
MUST_USE bool token_answer_read(const struct fetch_answer *fetched, struct token_answer *out,
                                struct err *err);

/* The first half of that, for the issuer's other endpoints: sets document, or fault. */
MUST_USE bool token_answer_open(const struct fetch_answer *fetched, struct token_answer *out,
                                struct err *err);

/* The member, if it is a string of printable ASCII that a secret's value could be; else NULL. */
const char *token_answer_text(const struct token_answer *answer, const char *key);

/* The member, which counts seconds, in milliseconds; 0 unless it is above zero. */
int64_t token_answer_duration(const struct token_answer *answer, const char *key);

/* The claims of a JWT, unverified; NULL if token, which may be NULL, is none. Caller owns it. */
MUST_USE json_t *token_claims(const char *token);
