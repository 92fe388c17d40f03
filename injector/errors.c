#include "injector/errors.h"

const struct err_kind ERR_MALFORMED = { "malformed_request", 400 };
const struct err_kind ERR_TLS_REQUIRED = { "tls_required", 400 };
const struct err_kind ERR_HOST_MISMATCH = { "host_mismatch", 400 };
const struct err_kind ERR_PAYLOAD_HASH = { "payload_hash_mismatch", 400 };
const struct err_kind ERR_URL_EXPIRED = { "url_expired", 403 };
const struct err_kind ERR_CLIENT_GONE = { "client_gone", 400 };
const struct err_kind ERR_WRONG_SANDBOX = { "wrong_sandbox", 403 };
const struct err_kind ERR_OUTSIDE_ENROLMENT = { "outside_enrolment", 403 };
const struct err_kind ERR_PROXY_PASSWORD_MISSING = { "token_missing", 407 };
const struct err_kind ERR_REQUEST_TIMEOUT = { "request_timeout", 408 };
const struct err_kind ERR_TOO_MANY_CONNECTIONS = { "too_many_connections", 429 };
const struct err_kind ERR_TOO_MANY_REQUESTS = { "too_many_requests", 429 };
const struct err_kind ERR_HEADERS_TOO_LARGE = { "headers_too_large", 431 };
const struct err_kind ERR_UPSTREAM_UNREACHABLE = { "upstream_unreachable", 502 };
const struct err_kind ERR_UPSTREAM_TLS = { "upstream_tls", 502 };
const struct err_kind ERR_UPSTREAM_PROTOCOL = { "upstream_protocol", 502 };
const struct err_kind ERR_UNREADABLE_CODING = { "unreadable_coding", 502 };
const struct err_kind ERR_SECRET_ECHOED = { "secret_echoed", 502 };
const struct err_kind ERR_BROKER_UNAVAILABLE = { "broker_unavailable", 503 };
const struct err_kind ERR_AUDIT_UNAVAILABLE = { "audit_unavailable", 503 };
const struct err_kind ERR_OVERLOADED = { "overloaded", 503 };
const struct err_kind ERR_UPSTREAM_TIMEOUT = { "upstream_timeout", 504 };
