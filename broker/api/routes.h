/* broker/api/routes.h: the admin API, which docs/openapi.json describes. */
#pragma once
#include "broker/api/call.h"

#define API_BODY_LIMIT MIB

#define ROLE_BIT(role) (1U << (role))

struct route {
    const char *method;
    const char *path; /* with one "{parameter}" at most */
    unsigned roles;   /* ROLE_BITs; zero admits nobody */
    bool local_only;  /* for the daemon's own user, on the socket */
    bool takes_link;  /* a console link's code serves as the key */
    unsigned proofs;  /* those of enum proof that admit a workload */
    api_handler *handle;
    const char *const *query_keys, *const *body_keys; /* NULL: none */
    /* Told of each refusal of a known caller; may be NULL. */
    void (*refused)(struct call *call, const struct err *refusal);
};

/* Ends with a NULL method. */
extern const struct route API_ROUTES[];

/* context is the struct broker. */
http_handler api_handle;
http_key_check api_knows_key;
