#include "common/egress.h"

#define MAX_ITEMS 1000

#define IPV4(a, b, c, d, bits)                                                                     \
    {                                                                                              \
        { [10] = 0xFF, 0xFF, a, b, c, d }, 96 + (bits)                                             \
    }

/* From IANA's registries of special-purpose addresses. Narrower ranges come first. */
static const struct special_range {
    struct address_range range;
    const char *name;
} special_ranges[] = {
    { IPV4(169, 254, 169, 254, 32), "a cloud metadata" },
    { IPV4(168, 63, 129, 16, 32), "a cloud metadata" }, /* Azure's, in public space */
    { IPV4(0, 0, 0, 0, 8), "an unspecified" },
    { IPV4(10, 0, 0, 0, 8), "a private" },
    { IPV4(100, 64, 0, 0, 10), "a carrier-grade private" },
    { IPV4(127, 0, 0, 0, 8), "a loopback" },
    { IPV4(169, 254, 0, 0, 16), "a link-local" },
    { IPV4(172, 16, 0, 0, 12), "a private" },
    { IPV4(192, 0, 0, 0, 24), "a reserved" },
    { IPV4(192, 0, 2, 0, 24), "a documentation" },
    { IPV4(192, 88, 99, 0, 24), "a reserved" },
    { IPV4(192, 168, 0, 0, 16), "a private" },
    { IPV4(198, 18, 0, 0, 15), "a benchmarking" },
    { IPV4(198, 51, 100, 0, 24), "a documentation" },
    { IPV4(203, 0, 113, 0, 24), "a documentation" },
    { IPV4(224, 0, 0, 0, 4), "a multicast" },
    { IPV4(240, 0, 0, 0, 4), "a reserved" },
    { { { [15] = 1 }, 128 }, "a loopback" },
    { { { 0xFC }, 7 }, "a private" },
    { { { 0xFE, 0x80 }, 10 }, "a link-local" },
    { { { 0xFF }, 8 }, "a multicast" },
    { { { 0x20, 0x01 }, 23 }, "a reserved" }, /* with Teredo */
    { { { 0x20, 0x01, 0x0D, 0xB8 }, 32 }, "a documentation" },
    { { { 0x20, 0x02 }, 16 }, "a 6to4" },
    { { { 0x3F, 0xFF }, 20 }, "a documentation" },
};

/* NULL for an ordinary public address. */
static const char *special_kind(const struct address *address)
{
    static const struct address_range global_unicast = { { 0x20 }, 3 };

    for (size_t i = 0; i < COUNT(special_ranges); i++) {
        if (address_in_range(address, &special_ranges[i].range))
            return special_ranges[i].name;
    }
    if (address_is_ipv4(address) || address_in_range(address, &global_unicast))
        return NULL;
    return "a reserved";
}

struct address egress_without_nat64(const struct address *address)
{
    static const struct address_range nat64 = { { 0x00, 0x64, 0xFF, 0x9B }, 96 };
    struct address plain = *address;

    if (address_in_range(address, &nat64)) {
        memset(plain.ip, 0, 10);
        memset(plain.ip + 10, 0xFF, 2);
    }
    return plain;
}

bool egress_is_own(const struct egress *egress, const struct address *address, bool is_local)
{
    bool this_machine = is_local || address_is_loopback(address);

    for (size_t i = 0; i < egress->own_count; i++) {
        const struct address *own = &egress->own[i];
        if (own->port == address->port &&
            (address_is_unspecified(address) || (this_machine && address_is_unspecified(own)) ||
             memcmp(own->ip, address->ip, sizeof(own->ip)) == 0))
            return true;
    }
    return false;
}

void egress_describe_own(struct err *err)
{
    err_set(err, &ERR_ADDRESS_BLOCKED, "that address is one of Locum's own ports");
    err_set_hint(err, "No setting opens those. Check the URL.");
}

bool egress_permits(const struct egress *egress, const struct address *address, bool is_local,
                    struct err *err)
{
    struct address plain = egress_without_nat64(address);
    const char *kind = special_kind(&plain);
    char text[ADDRESS_TEXT_SIZE];

    if (egress_is_own(egress, &plain, is_local)) {
        egress_describe_own(err);
        return false;
    }
    if (!kind)
        return true;
    for (size_t i = 0; i < egress->allow_private_count; i++) {
        if (address_in_range(&plain, &egress->allow_private[i]))
            return true;
    }
    address_format_ip(&plain, text);
    err_set(err, &ERR_ADDRESS_BLOCKED, "%s is %s address", text, kind);
    return fail_hint(err, "If agents should reach it, an admin can list it under "
                          "egress.allow_private in config.json and restart Locum.");
}

const struct egress_mapping *egress_find_mapping(const struct egress *egress,
                                                 const struct origin *origin)
{
    const struct egress_mapping *best = NULL;
    int best_rank = -1;

    for (size_t i = 0; i < egress->resolve_count; i++) {
        const struct host_pattern *from = &egress->resolve[i].from;
        int rank = (from->subdomains ? 0 : 2) + (from->port ? 1 : 0);

        if (rank > best_rank && host_pattern_names(from, origin->host) &&
            (from->port == 0 || from->port == origin->port)) {
            best = &egress->resolve[i];
            best_rank = rank;
        }
    }
    return best;
}

bool egress_known_address(const struct egress *egress, const struct origin *origin,
                          struct address *out)
{
    const struct egress_mapping *mapping = egress_find_mapping(egress, origin);
    struct err ignored;
    size_t i = 0;

    if (mapping) {
        while (i + 1 < mapping->to_count &&
               !egress_permits(egress, &mapping->to[i], false, &ignored))
            i++;
        *out = mapping->to[i];
        return true;
    }
    if (!address_parse_ip(slice_of(origin->host), out))
        return false;
    out->port = origin->port;
    return true;
}

static bool parse_allow_private(const json_t *section, struct arena *arena, struct egress *out,
                                struct err *err)
{
    json_t *list = NULL;

    if (!json_get_array(section, "allow_private", MAX_ITEMS, &list, err))
        return false;
    out->allow_private_count = json_array_size(list);
    out->allow_private = arena_alloc(arena, out->allow_private_count, sizeof(*out->allow_private));
    if (!out->allow_private)
        return fail_memory(err);
    for (size_t i = 0; i < out->allow_private_count; i++) {
        if (!address_range_parse(json_slice(json_array_get(list, i)), &out->allow_private[i], err))
            return fail_context(err, "allow_private");
    }
    return true;
}

static bool parse_ca_files(const json_t *section, const char *base_dir, struct arena *arena,
                           struct egress *out, struct err *err)
{
    json_t *list = NULL;

    if (!json_get_array(section, "ca_files", MAX_ITEMS, &list, err))
        return false;
    out->ca_file_count = json_array_size(list);
    out->ca_files = arena_alloc(arena, out->ca_file_count, sizeof(*out->ca_files));
    if (!out->ca_files)
        return fail_memory(err);
    for (size_t i = 0; i < out->ca_file_count; i++) {
        struct slice name = json_slice(json_array_get(list, i));
        OWNED(buf_free) struct buf path = BUF(4 * KIB);

        if (name.len == 0)
            return fail(err, &ERR_INVALID, "'ca_files' must be a list of paths");
        if (name.ptr[0] != '/' && base_dir)
            buf_printf(&path, "%s/", base_dir);
        buf_add(&path, name);
        if (!buf_ok(&path))
            return fail_buf(err, &path, &ERR_INVALID, "a path in 'ca_files' is too long");
        out->ca_files[i] = arena_string(arena, buf_slice(&path));
        if (!out->ca_files[i])
            return fail_memory(err);
    }
    return true;
}

/* value: an address, or a list of them. */
static bool parse_mapping(const char *key, const json_t *value, struct egress_mapping *out,
                          struct err *err)
{
    if (!host_pattern_parse(slice_of(key), &out->from, err))
        return false;
    out->to_count = json_is_array(value) ? json_array_size(value) : 1;
    if (out->to_count == 0 || out->to_count > EGRESS_MAX_ADDRESSES)
        return fail(err, &ERR_INVALID, "'%s' needs 1 to %d addresses", key, EGRESS_MAX_ADDRESSES);
    for (size_t i = 0; i < out->to_count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;

        if (!address_parse(json_slice(item), &out->to[i], err))
            return false;
        if (out->to[i].port == 0)
            return fail(err, &ERR_INVALID, "'%s' cannot go to port 0", key);
    }
    return true;
}

static bool parse_resolve(const json_t *section, struct arena *arena, struct egress *out,
                          struct err *err)
{
    json_t *object = NULL, *value = NULL;
    const char *key = NULL;

    if (!json_get_object(section, "resolve", &object, err))
        return false;
    out->resolve = arena_alloc(arena, json_object_size(object), sizeof(*out->resolve));
    if (!out->resolve)
        return fail_memory(err);
    json_object_foreach (object, key, value) {
        if (!parse_mapping(key, value, &out->resolve[out->resolve_count++], err))
            return fail_context(err, "resolve");
    }
    return true;
}

bool egress_parse(const json_t *section, const char *base_dir, struct arena *arena,
                  struct egress *out, struct err *err)
{
    static const char *const keys[] = { "allow_private", "ca_files", "resolve",
                                        "proxy",         "no_proxy", NULL };

    *out = (struct egress){ 0 };
    return (!section || json_check_keys(section, keys, err)) &&
           parse_allow_private(section, arena, out, err) &&
           parse_ca_files(section, base_dir, arena, out, err) &&
           parse_resolve(section, arena, out, err) &&
           parents_parse(section, arena, &out->parents, err);
}

static json_t *range_to_json(const struct address_range *range)
{
    struct address address = { 0 };
    char text[ADDRESS_TEXT_SIZE];

    memcpy(address.ip, range->ip, sizeof(address.ip));
    if (range->bits < 96)
        address.ip[11] &= 0xFE; /* an unused bit, which must not make it look like IPv4 */
    address_format_ip(&address, text);
    return json_sprintf("%s/%u", text, range->bits - (address_is_ipv4(&address) ? 96 : 0));
}

static json_t *addresses_to_json(const struct egress_mapping *mapping)
{
    json_t *list = json_array();

    for (size_t i = 0; i < mapping->to_count; i++) {
        char text[ADDRESS_TEXT_SIZE];

        address_format(&mapping->to[i], text);
        json_append(&list, json_string(text));
    }
    return list;
}

json_t *egress_to_json(const struct egress *egress)
{
    json_t *ranges = json_array(), *files = json_array(), *resolve = json_object();

    for (size_t i = 0; i < egress->allow_private_count; i++)
        json_append(&ranges, range_to_json(&egress->allow_private[i]));
    for (size_t i = 0; i < egress->ca_file_count; i++)
        json_append(&files, json_string(egress->ca_files[i]));
    for (size_t i = 0; i < egress->resolve_count; i++) {
        char from[ORIGIN_TEXT_SIZE];

        host_pattern_format(&egress->resolve[i].from, from);
        if (json_object_set_new(resolve, from, addresses_to_json(&egress->resolve[i])) != 0)
            json_release(&resolve);
    }
    return json_pack("{so so so so so}", "allow_private", ranges, "ca_files", files, "resolve",
                     resolve, "proxy", parents_to_json(&egress->parents), "no_proxy",
                     parents_bypasses_to_json(&egress->parents));
}
