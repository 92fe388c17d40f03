#include "clients/discover/internal.h"

#define NO_VERSION_CHECK "PIP_DISABLE_PIP_VERSION_CHECK=1"

/* What follows the first marker, or nothing. */
static struct slice after(struct slice text, struct slice marker)
{
    return slice_skip(text, slice_search(text, marker) + marker.len);
}

static bool ask_pip(const char *first, const char *second, struct buf *out, struct err *err)
{
    /* Without -I, Python would run a pip.py that lies in the working folder. */
    const char *const *const ways[] = { WORDS("pip", first, second), WORDS("pip3", first, second),
                                        WORDS("python3", "-I", "-m", "pip", first, second) };
    struct err later;

    for (size_t i = 0; i < COUNT(ways); i++) {
        buf_clear(out);
        if (ask_client(ways[i], NO_VERSION_CHECK, out, i == 0 ? err : &later))
            return true;
    }
    return false;
}

/* From lines of SECTION.KEY='VALUE', by pip's order of precedence. */
static struct slice find_setting(struct slice settings, struct slice key)
{
    static const char *const sections[] = { ":env:.", "install.", "global." };

    for (size_t i = 0; i < COUNT(sections); i++) {
        for (struct slice rest = settings; rest.len > 0;) {
            struct slice line = slice_take_until(&rest, '\n');

            if (slice_take_prefix(&line, slice_of(sections[i])) && slice_take_prefix(&line, key) &&
                slice_take_prefix(&line, S("=")) && line.len > 2)
                return slice_make(line.ptr + 1, line.len - 2);
        }
    }
    return S("");
}

/* Only the help tells it, wrapped at any point to the terminal's width. *out points into help. */
static bool find_default_index(struct buf *help, struct slice *out, struct err *err)
{
    size_t kept = 0;

    if (!ask_pip("install", "--help", help, err))
        return false;
    for (size_t i = 0; i < help->len; i++) {
        if (!ascii_in(help->ptr[i], " \n"))
            help->ptr[kept++] = help->ptr[i];
    }
    help->len = kept;

    struct slice rest = after(buf_slice(help), S("PackageIndex(default"));
    *out = slice_take_until(&rest, ')');
    return is_web_url(*out) ||
           fail(err, &ERR_INVALID, "pip's help does not name its default index");
}

/* Every index has pip itself. Its last link is to the newest file. */
static bool find_file_host(struct discovery *found, struct slice index, struct err *err)
{
    OWNED(buf_free) struct buf page = BUF(ANSWER_MAX_LEN);
    OWNED(buf_free) struct buf url = BUF(URL_MAX_LEN);
    struct slice link = S("");

    if (!probe_index(found, index, "pip/", "Accept: text/html", &page, err))
        return false;
    for (struct slice rest = after(buf_slice(&page), S("href=")); rest.len > 0;
         rest = after(rest, S("href="))) {
        struct slice inside = slice_skip(rest, 1);
        struct slice target = slice_take_until(&inside, rest.ptr[0]);

        rest = inside;
        if (slice_contains(target, S(".whl")) || slice_contains(target, S(".tar.gz")))
            link = target;
    }
    if (link.len == 0)
        return page.len == 0 || fail(err, &ERR_INVALID, "the index's answer links to no file");
    return resolve_link(index, "pip/", link, &url, err) &&
           probe_file(found, buf_slice(&url), "the index's file links", err);
}

/* Python prints the line ends between several URLs as "\n". */
static struct slice take_url(struct slice *list)
{
    struct slice url = slice_head(*list, size_min(slice_find(*list, ' '), slice_find(*list, '\\')));

    *list = slice_skip(*list, url.len);
    *list = slice_skip(*list, slice_starts(*list, S("\\")) ? 2 : 1);
    return url;
}

bool discover_pip(struct discovery *found, struct err *err)
{
    OWNED(buf_free) struct buf settings = BUF(ANSWER_MAX_LEN);
    OWNED(buf_free) struct buf help = BUF(ANSWER_MAX_LEN);

    if (!ask_pip("config", "list", &settings, err))
        return false;

    struct slice index = find_setting(buf_slice(&settings), S("index-url"));
    struct slice extras = find_setting(buf_slice(&settings), S("extra-index-url"));
    const char *from = index.len ? "pip config: index-url" : "pip's default index";
    if ((index.len == 0 && !find_default_index(&help, &index, err)) ||
        !add_index(found, index, from, err))
        return false;
    while (extras.len > 0) {
        if (!add_index(found, take_url(&extras), "pip config: extra-index-url", err))
            return false;
    }
    return find_file_host(found, index, err);
}
