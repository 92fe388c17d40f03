/* broker/console/same_origin.h: refusing what a page of another site has a browser send.
 * This is a second fence. The first is that a browser attaches no credential of Locum's by itself:
 * there are no cookies. */
#pragma once
#include "broker/http.h"

extern const struct err_kind ERR_UNKNOWN_HOST; /* 403 */
extern const struct err_kind ERR_CROSS_ORIGIN; /* 403 */

struct site {
    bool tls;
    const char *advertise_url; /* NULL: none */
};

/* Refuses a name that someone else could have pointed at this address (DNS rebinding). */
MUST_USE bool site_check_host(const struct site *site, const struct http_request *request,
                              struct err *err);

/* Refuses a request that a browser made for another origin. Call site_check_host first. */
MUST_USE bool site_check_origin(const struct site *site, const struct http_request *request,
                                struct err *err);
