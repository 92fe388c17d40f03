/* broker/link_gate.h: who is calling the link, and whether the call is within its enrolment. */
#pragma once
#include "broker/broker.h"
#include "broker/http.h"

#define LINK_CLAIMS_MAX 256

struct link_caller {
    struct injector_id id;
    const struct enrolment *enrolment; /* NULL for the broker's own injector */
    char address[ADDRESS_TEXT_SIZE];   /* empty for that one */
};

/* For the link's port. context is the struct broker. */
http_key_check link_knows_key;

MUST_USE bool link_identify(struct broker *broker, const struct http_request *request,
                            struct link_caller *out, struct err *err);

/* How a route's body names the tokens that it is about. */
enum link_subject {
    ABOUT_NO_TOKEN,
    ABOUT_CREDENTIAL,
    ABOUT_TOKEN_ID,
    ABOUT_CLAIMS,
    ABOUT_APPROVAL,
};

/* Fails with ERR_OUTSIDE_ENROLMENT, which it records; *token is then {"token_id", "subject"}, and
 * the caller owns it. A token that does not exist is the route's to refuse. */
MUST_USE bool link_check_reach(struct broker *broker, const struct link_caller *caller,
                               enum link_subject subject, const json_t *body, json_t **token,
                               struct err *err);
