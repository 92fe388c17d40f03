#include "common/policy/token_endpoint.h"

#include "common/policy/decide.h"

#define MAX_URLS 4
#define ANSWER_MAX_LEN (4 * KIB)

/* Some of Google's libraries go to one of these whatever the key file says. */
static const char *const google_urls[] = { "https://oauth2.googleapis.com/token",
                                           "https://www.googleapis.com/oauth2/v4/token" };

static const char *const own_members[] = { "access_token", "refresh_token", "token_type",
                                           "expires_in" };

static bool read_answer(const json_t *answer, struct arena *arena, struct slice *out,
                        struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(ANSWER_MAX_LEN);

    if (json_object_size(answer) == 0)
        return true;
    for (size_t i = 0; i < COUNT(own_members); i++) {
        if (json_object_get(answer, own_members[i]))
            return fail(err, &ERR_INVALID, "Locum sets '%s' in the answer itself", own_members[i]);
    }
    json_write(answer, &text);
    if (!buf_ok(&text))
        return fail_buf(err, &text, &ERR_INVALID, "'answer' is longer than %zu bytes",
                        ANSWER_MAX_LEN);
    *out = slice_make(text.ptr + 1, text.len - 2);
    return arena_keep(arena, out) || fail_memory(err);
}

static bool add(struct slice text, const struct token_endpoint *like, struct arena *arena,
                struct token_endpoint **list, struct err *err)
{
    struct token_endpoint *endpoint = arena_alloc(arena, 1, sizeof(*endpoint));
    struct url url;

    if (!endpoint)
        return fail_memory(err);
    *endpoint = *like;
    if (!url_parse(text, &url, err) ||
        !path_pattern_parse(url.path.len ? url.path : S("/"), arena, &endpoint->path, err))
        return false;
    endpoint->origin = url.origin;
    endpoint->next = *list;
    *list = endpoint;
    return true;
}

static bool read_refresh(const json_t *refresh, struct token_endpoint *like, struct arena *arena,
                         struct token_endpoint **list, struct err *err)
{
    static const char *const keys[] = { "urls", "answer", NULL };
    json_t *urls = NULL, *answer = NULL;

    if (!json_check_keys(refresh, keys, err) ||
        !json_get_array(refresh, "urls", MAX_URLS, &urls, err) ||
        !json_get_object(refresh, "answer", &answer, err) ||
        !read_answer(answer, arena, &like->answer, err))
        return false;
    for (size_t i = 0; i < json_array_size(urls); i++) {
        if (!add(json_slice(json_array_get(urls, i)), like, arena, list, err))
            return false;
    }
    return true;
}

bool token_endpoints_read(const json_t *secret, struct arena *arena, struct token_endpoint **list,
                          struct err *err)
{
    const json_t *refresh = json_object_get(secret, "refresh");
    const json_t *token_url = json_object_get(json_object_get(secret, "mint"), "token_url");
    bool is_google = slice_is(json_slice(json_object_get(secret, "kind")), "google");
    struct token_endpoint like = {
        .secret_id = arena_string(arena, json_slice(json_object_get(secret, "id"))),
    };

    if (!like.secret_id)
        return fail_memory(err);
    if (refresh && !read_refresh(refresh, &like, arena, list, err))
        return fail_context(err, "refresh");
    for (size_t i = 0; is_google && i < COUNT(google_urls); i++) {
        if (!add(slice_of(google_urls[i]), &like, arena, list, err))
            return false;
    }
    return !token_url || add(json_slice(token_url), &like, arena, list, err) ||
           fail_context(err, "token_url");
}

const struct token_endpoint *token_endpoint_find(const struct token_endpoint *list,
                                                 const struct origin *origin,
                                                 const struct path_readings *path)
{
    while (list && !(origin_equal(&list->origin, origin) && path_matches_any(&list->path, path)))
        list = list->next;
    return list;
}

void token_endpoint_refuse(const char *secret_name, struct err *err)
{
    err_set(err, &ERR_SCOPE_DENIED,
            "this is the token endpoint of the secret '%s', and nothing is sent there",
            secret_name);
    err_set_hint(err, "There is no need to log in: use the placeholder as an access token. "
                      "Locum answers a refresh, client credentials or a JWT assertion.");
}
