/* Shows .env files with placeholders where they hold stored secrets. */
#include <stdlib.h>
#include <unistd.h>

#include "clients/dotenv.h"
#include "clients/match.h"
#include "clients/output.h"
#include "clients/view/internal.h"

#define ENV_FILES_MAX 1000
#define WITHHELD "withheld-by-locum" /* for a secret that the run has no scope on */

/* The broker is asked about its whole text, which finds a secret in a comment or a broken line,
 * and then about each value, which finds one that is short or written with escapes. */
struct env_file {
    const char *path;
    ino_t inode;
    struct dotenv dotenv;
    size_t first_text;
};

struct env_files {
    struct env_file *items;
    size_t count, text_count;
    struct map seen;
    struct matches matches;
    struct arena arena;
};

static void env_files_free(struct env_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        dotenv_free(&files->items[i].dotenv);
    map_free(&files->seen, NULL);
    matches_free(&files->matches);
    arena_free(&files->arena);
}

bool is_env_file_name(const char *name)
{
    struct slice text = slice_of(name);

    return slice_ends(text, S(".env")) || slice_starts(text, S(".env.")) ||
           slice_is(text, ".envrc");
}

static bool is_template(const char *path)
{
    struct slice text = slice_of(path);

    return slice_ends(text, S(".example")) || slice_ends(text, S(".sample")) ||
           slice_ends(text, S(".template"));
}

static bool withhold_unsearched(struct view *view, const char *path, struct err *err)
{
    const struct mount *cover = plan_cover(&view->plan, path);

    if (is_template(path) || (cover->granted && strcmp(cover->path, path) == 0))
        return true;
    print_warning("%s will look empty: with LOCUM_URL it cannot be searched for secrets. To show "
                  "it as it is, name it with --read",
                  path);
    return plan_add(&view->plan, (struct mount){ .path = path, .kind = MOUNT_EMPTY_FILE }, err);
}

static bool load(struct view *view, struct env_files *files, const char *named, struct err *err)
{
    OWNED(buf_free) struct buf bytes = BUF(MATCH_TEXT_MAX_LEN);
    struct route route;
    struct err cause;

    if (!route_find(named, &view->plan.arena, &route, err))
        return false;
    if (route.error || !S_ISREG(route.status.st_mode) || !plan_shows(&view->plan, route.path) ||
        map_get(&files->seen, slice_of(route.path)))
        return true;
    if (files->count == ENV_FILES_MAX) {
        err_set(err, &ERR_TOO_LARGE, "there are more than %d .env files", ENV_FILES_MAX);
        return fail_hint(err, "Run in a smaller folder.");
    }
    if (!map_add(&files->seen, slice_of(route.path), files))
        return fail_memory(err);
    if (!api_may_match(view->request->api))
        return withhold_unsearched(view, route.path, err);

    struct env_file *file = &files->items[files->count];

    if (!entry_read("/", route.path, &bytes) ||
        !dotenv_scan(buf_slice(&bytes), &file->dotenv, &cause) ||
        file->dotenv.text.len > MATCH_TEXT_MAX_LEN) {
        dotenv_free(&file->dotenv);
        print_warning("%s will look empty: only readable text of up to %zu KiB can be searched "
                      "for secrets",
                      route.path, MATCH_TEXT_MAX_LEN / KIB);
        return plan_add(&view->plan, (struct mount){ .path = route.path, .kind = MOUNT_EMPTY_FILE },
                        err);
    }
    file->path = route.path;
    file->inode = route.status.st_ino;
    file->first_text = files->text_count;
    files->text_count += 1 + file->dotenv.count;
    files->count++;
    return true;
}

static bool ask_broker(struct view *view, struct env_files *files, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    struct slice *texts = arena_alloc(&arena, files->text_count, sizeof(*texts));

    if (!texts)
        return fail_memory(err);
    for (const struct env_file *file = files->items; file < files->items + files->count; file++) {
        texts[file->first_text] = file->dotenv.text;
        for (size_t i = 0; i < file->dotenv.count; i++)
            texts[file->first_text + 1 + i] = slice_of(file->dotenv.variables[i].value);
    }
    return matches_find(view->request->api, texts, files->text_count, &files->matches, err) ||
           fail_context(err, "cannot search .env files for secrets");
}

/* Some of the broker's matches, all in one text. */
struct found {
    const struct match *next, *end;
};

static struct found take_found(struct found *all, size_t text)
{
    struct found found = { all->next, all->next };

    while (all->next < all->end && all->next->text == text)
        found.end = ++all->next;
    return found;
}

/* Appends text from one offset to another, without any byte of a match. */
static void add_masked(struct buf *out, struct slice text, size_t from, size_t to,
                       struct found found, const json_t *token)
{
    for (const struct match *match = found.next; match < found.end; match++) {
        if (match->offset + match->len <= from || match->offset >= to)
            continue;
        if (match->offset >= from) {
            const char *placeholder = match_placeholder(match, token);

            buf_add(out, slice_skip(slice_head(text, match->offset), from));
            buf_add_string(out, placeholder ? placeholder : WITHHELD);
        }
        from = match->offset + match->len;
    }
    buf_add(out, slice_skip(slice_head(text, to), from));
}

/* In the quotes that it had. */
static void add_value(struct buf *out, struct slice written, struct slice value, struct found found,
                      const json_t *token)
{
    OWNED(buf_free) struct buf masked = BUF(DOTENV_MAX_LEN);
    struct slice quote = slice_head(written, written.len && ascii_in(written.ptr[0], "\"'`"));
    bool escapes = slice_is(quote, "\"") && slice_has(written, '\\');

    if (!value.ptr)
        return;
    add_masked(&masked, value, 0, value.len, found, token);
    out->failed |= !buf_ok(&masked);
    buf_add(out, quote);
    for (size_t i = 0; i < masked.len; i++) {
        const char *special = escapes ? strchr("\n\r\"\\", masked.ptr[i]) : NULL;

        if (special)
            buf_printf(out, "\\%c", *special == '\n' ? 'n' : *special == '\r' ? 'r' : *special);
        else
            buf_add_byte(out, masked.ptr[i]);
    }
    buf_add(out, quote);
}

static bool mask(struct view *view, const struct env_file *file, struct found *all, struct err *err)
{
    OWNED(buf_free) struct buf shown = BUF(4 * DOTENV_MAX_LEN);
    const json_t *token = view->request->token;
    const struct match *first = all->next;
    struct found in_text = take_found(all, file->first_text);
    struct slice text = file->dotenv.text;
    size_t done = 0;

    if (!text.ptr)
        return true;

    for (size_t i = 0; i < file->dotenv.count; i++) {
        const struct dotenv_variable *variable = &file->dotenv.variables[i];
        struct found in_value = take_found(all, file->first_text + 1 + i);

        if (in_value.next == in_value.end)
            continue;
        add_masked(&shown, text, done, variable->start, in_text, token);
        add_value(&shown, slice_skip(slice_head(text, variable->end), variable->start),
                  slice_of(variable->value), in_value, token);
        done = variable->end;
    }
    if (all->next == first)
        return true;
    add_masked(&shown, text, done, text.len, in_text, token);
    return (buf_ok(&shown) || fail_memory(err)) &&
           plan_add(&view->plan,
                    (struct mount){ .path = file->path,
                                    .kind = MOUNT_TEXT,
                                    .text = buf_slice(&shown),
                                    .masked_inode = file->inode },
                    err);
}

/* A link to a masked file must stay, or the next run would not know the file for what it is. */
static bool hold_names(struct view *view, struct err *err)
{
    char real[PATH_MAX];

    STRINGS_EACH(named, &view->env_files)
    {
        if (!realpath(named, real))
            continue;

        const struct mount *cover = plan_cover(&view->plan, real);

        if (cover && cover->kind == MOUNT_TEXT &&
            !plan_protect(&view->plan, named, MISSING_IGNORE, NULL, err))
            return false;
    }
    return true;
}

bool env_files_mask(struct view *view, struct err *err)
{
    OWNED(env_files_free) struct env_files files = { 0 };

    files.items = arena_alloc(&files.arena, ENV_FILES_MAX, sizeof(*files.items));
    if (!files.items)
        return fail_memory(err);
    STRINGS_EACH(named, &view->env_files)
    {
        if (!load(view, &files, named, err))
            return false;
    }
    if (files.count && !ask_broker(view, &files, err))
        return false;
    if (!files.matches.count)
        return true;

    struct found all = { files.matches.items, files.matches.items + files.matches.count };

    for (size_t i = 0; i < files.count; i++) {
        if (!mask(view, &files.items[i], &all, err))
            return false;
    }
    return hold_names(view, err);
}

/* Replacing a file undoes the mounts on it, and many editors save that way. */
void env_files_warn_if_replaced(const struct view *view)
{
    for (size_t i = 0; i < view->plan.count; i++) {
        const struct mount *mount = view->plan.mounts[i];
        struct stat status;

        if (mount->masked_inode && lstat(mount->path, &status) == 0 &&
            status.st_ino != mount->masked_inode)
            print_warning("%s was replaced during the run, so the command could read the new "
                          "file. Rotate its secrets, and take them out of it",
                          mount->path);
    }
}
