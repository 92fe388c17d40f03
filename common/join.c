#include "common/join.h"

#include "common/config_value.h"
#include "common/paths.h"

static bool parse_broker(struct slice text, struct arena *arena, struct join_broker *out,
                         struct err *err)
{
    struct url url;

    if (slice_ends(text, S("/")))
        text.len--;
    if (!slice_starts(text, S("https://")) || slice_has(text, '#') || !url_parse(text, &url, err) ||
        url.path.len || url.query.len) {
        err_set(err, &ERR_INVALID,
                "each of 'brokers' must be https://HOST:PORT, as in https://b1.example.com:8643");
        return fail_hint(err, "The link always uses TLS. Its port is the broker's link.listen.");
    }
    *out = (struct join_broker){ arena_string(arena, text), url.origin };
    return out->url || fail_memory(err);
}

bool join_parse(const json_t *section, const char *base_dir, struct arena *arena, struct join *out,
                struct err *err)
{
    static const char *const keys[] = { "brokers", "ca_file", "key_file", NULL };
    json_t *list = NULL;

    *out = (struct join){ 0 };
    if (!json_check_keys(section, keys, err) ||
        !json_get_array(section, "brokers", JOIN_MAX_BROKERS, &list, err) ||
        !config_get_path(section, "ca_file", base_dir, arena, &out->ca_file, err) ||
        !config_get_path(section, "key_file", base_dir, arena, &out->key_file, err) ||
        (!out->key_file && !path_absolute("injector.key", base_dir, arena, &out->key_file, err)))
        return false;

    size_t count = json_array_size(list);
    if (count && !(out->brokers = arena_alloc(arena, count, sizeof(*out->brokers))))
        return fail_memory(err);
    for (; out->broker_count < count; out->broker_count++) {
        if (!parse_broker(json_slice(json_array_get(list, out->broker_count)), arena,
                          &out->brokers[out->broker_count], err))
            return false;
    }
    return true;
}
