#include "store/postgres/url.h"

#include <libpq-fe.h>
#include <sodium.h>

static void options_free(PQconninfoOption **options)
{
    for (PQconninfoOption *option = *options; option && option->keyword; option++) {
        if (option->val)
            sodium_memzero(option->val, strlen(option->val));
    }
    PQconninfoFree(*options);
}

static const char *value_of(const PQconninfoOption *options, const char *keyword)
{
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (option->val && strcmp(option->keyword, keyword) == 0)
            return option->val;
    }
    return "";
}

static bool fail_malformed(struct err *err)
{
    err_set(err, &ERR_INVALID, "the store's URL is malformed, or has a parameter that libpq lacks");
    return fail_hint(err, "Write postgresql://USER@HOST:PORT/DATABASE?sslmode=verify-full. In a "
                          "password, write @ as %%40, / as %%2F and %% as %%25.");
}

/* Each port stays with its host, as the URL had them. */
static void add_hosts(struct slice hosts, struct slice ports, struct buf *out)
{
    while (hosts.len > 0) {
        struct slice host = slice_take_until(&hosts, ','), port = slice_take_until(&ports, ',');
        bool is_ipv6 = slice_contains(host, S(":"));

        buf_printf(out, "%s%.*s%s%s%.*s%s", is_ipv6 ? "[" : "", SLICE_ARG(host), is_ipv6 ? "]" : "",
                   port.len ? ":" : "", SLICE_ARG(port), hosts.len ? "," : "");
    }
}

bool pg_url_describe(const char *url, struct buf *out, struct err *err)
{
    /* libpq's own complaints quote the URL. */
    OWNED(options_free) PQconninfoOption *options = PQconninfoParse(url, NULL);

    if (!options)
        return fail_malformed(err);

    const char *user = value_of(options, "user"), *hosts = value_of(options, "host");
    const char *ports = value_of(options, "port"), *database = value_of(options, "dbname");
    /* An unescaped @ or / spills part of a password into these, which errors do name. */
    if (strchr(hosts, '@') || strchr(database, '@') || ports[strspn(ports, "0123456789,")])
        return fail_malformed(err);
    buf_printf(out, "postgresql://%s%s", user, user[0] ? "@" : "");
    add_hosts(slice_of(hosts), slice_of(ports), out);
    buf_printf(out, "/%s", database);
    return buf_string(out) || fail_malformed(err);
}
