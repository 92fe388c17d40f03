/* injector/errors.h: the refusals and failures that only the injector raises. */
#pragma once
#include "common/err.h"

extern const struct err_kind ERR_MALFORMED;
extern const struct err_kind ERR_TLS_REQUIRED;
extern const struct err_kind ERR_HOST_MISMATCH;
extern const struct err_kind ERR_PAYLOAD_HASH;
extern const struct err_kind ERR_URL_EXPIRED;
extern const struct err_kind ERR_CLIENT_GONE; /* only ever recorded */
extern const struct err_kind ERR_WRONG_SANDBOX;
extern const struct err_kind ERR_OUTSIDE_ENROLMENT;
extern const struct err_kind ERR_PROXY_PASSWORD_MISSING;
extern const struct err_kind ERR_REQUEST_TIMEOUT;
extern const struct err_kind ERR_TOO_MANY_CONNECTIONS;
extern const struct err_kind ERR_TOO_MANY_REQUESTS;
extern const struct err_kind ERR_HEADERS_TOO_LARGE;
extern const struct err_kind ERR_UPSTREAM_UNREACHABLE;
extern const struct err_kind ERR_UPSTREAM_TLS;
extern const struct err_kind ERR_UPSTREAM_PROTOCOL;
extern const struct err_kind ERR_UNREADABLE_CODING;
extern const struct err_kind ERR_SECRET_ECHOED;
extern const struct err_kind ERR_BROKER_UNAVAILABLE;
extern const struct err_kind ERR_AUDIT_UNAVAILABLE;
extern const struct err_kind ERR_OVERLOADED;
extern const struct err_kind ERR_UPSTREAM_TIMEOUT;
