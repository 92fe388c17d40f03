#include "broker/console/same_origin.h"

#include "common/address.h"
#include "common/policy/host.h"

#define ADVERTISE_HINT "To reach the broker by another name, set broker.advertise_url."

const struct err_kind ERR_UNKNOWN_HOST = { "unknown_host", 403 };
const struct err_kind ERR_CROSS_ORIGIN = { "cross_origin", 403 };

/* "SCHEME://HOST[:PORT]" and no more. */
static bool read_origin(const char *text, struct origin *out)
{
    struct slice authority = slice_of(text);
    bool tls = slice_take_prefix(&authority, S("https://"));
    struct err ignored;

    return (tls || slice_take_prefix(&authority, S("http://"))) &&
           origin_parse(authority, tls, out, &ignored);
}

/* Whether a browser that was given this name cannot have been led here by someone's DNS server.
 * Under TLS it has held the name to the certificate. */
static bool is_bound(const struct site *site, const char *name)
{
    struct address literal;

    return site->tls || strcmp(name, "localhost") == 0 ||
           address_parse_ip(slice_of(name), &literal);
}

static bool is_own_name(const struct site *site, const char *name)
{
    struct origin advertised;

    return is_bound(site, name) ||
           (read_origin(site->advertise_url, &advertised) && strcmp(name, advertised.host) == 0);
}

bool site_check_host(const struct site *site, const struct http_request *request, struct err *err)
{
    struct origin host;

    /* A browser always names a host. The port is free to differ, as it does through a forward. */
    if (!request->host ||
        (origin_parse(slice_of(request->host), false, &host, err) && is_own_name(site, host.host)))
        return true;
    err_set(err, &ERR_UNKNOWN_HOST, "the Host header is not a name of this broker");
    return fail_hint(err, "Use its address, or localhost. " ADVERTISE_HINT);
}

static bool is_own_origin(const struct site *site, const struct http_request *request)
{
    struct origin sender, own;
    struct err ignored;

    if (!read_origin(request->origin, &sender))
        return false;
    return (read_origin(site->advertise_url, &own) && origin_equal(&sender, &own)) ||
           (origin_parse(slice_of(request->host), site->tls, &own, &ignored) &&
            is_bound(site, own.host) && origin_equal(&sender, &own));
}

bool site_check_origin(const struct site *site, const struct http_request *request, struct err *err)
{
    /* An image or a script is fetched with no Origin. "none" is an address that the user typed. */
    const char *relation = request->fetch_site ? request->fetch_site : "none";

    if ((strcmp(relation, "none") == 0 || strcmp(relation, "same-origin") == 0) &&
        (!request->origin || is_own_origin(site, request)))
        return true;
    err_set(err, &ERR_CROSS_ORIGIN, "the API does not answer the pages of other sites");
    return fail_hint(err, "Use the console. " ADVERTISE_HINT);
}
