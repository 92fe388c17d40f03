/* clients/proxied.h: one request through the proxy, sent as an agent's client would send it. */
#pragma once
#include "common/json.h"

#define PROXIED_BODY_LIMIT MIB

struct proxied_request {
    const char *proxy_url, *token;
    const char *proxy_ca_file; /* for an https:// proxy; NULL: the system's roots */
    const char *ca_pem;        /* Locum's root: the only one that is trusted */
    const char *method, *url;
    const json_t *headers; /* {NAME: TEXT}, or NULL */
    const char *basic;     /* "USER:PASSWORD", or NULL */
    const char *body;      /* of a POST; may be NULL */
    long timeout_ms;
};

struct proxied_answer {
    unsigned status;
    char refusal[64]; /* the code, if it was Locum that answered; otherwise empty */
    struct buf body;  /* its start, if it is longer than the limit */
};

#define PROXIED_ANSWER ((struct proxied_answer){ .body = BUF(PROXIED_BODY_LIMIT) })

/* True for any status. Follows no redirect. */
MUST_USE bool proxied_send(const struct proxied_request *request, struct proxied_answer *out,
                           struct err *err);
void proxied_answer_free(struct proxied_answer *answer);
