/* Finding a working tree's git folders and its revision, by reading files that may be hostile. */
#include <stdlib.h>

#include "clients/view/gitconfig.h"
#include "clients/view/internal.h"

#define PACKED_REFS_MAX_LEN (64 * MIB)
#define REF_MAX_DEPTH 5

static struct slice without_line_ends(struct slice text)
{
    while (text.len && ascii_in(text.ptr[text.len - 1], "\r\n"))
        text.len--;
    return text;
}

bool pointer_read(const char *folder, const char *name, const char *prefix, char out[PATH_MAX])
{
    OWNED(buf_free) struct buf bytes = BUF(PATH_MAX);
    char target[PATH_MAX];

    if (!entry_read(folder, name, &bytes))
        return false;

    struct slice text = without_line_ends(buf_slice(&bytes));

    return slice_take_prefix(&text, slice_of(prefix)) && text.len &&
           slice_to_string(text, target, sizeof(target)) && path_join(folder, target, out);
}

static bool leads_to(const char *path, const char *wanted)
{
    char real[PATH_MAX];

    return realpath(path, real) && strcmp(real, wanted) == 0;
}

struct claim {
    const char *folder, *tree;
    bool made;
};

static bool note_claim(const struct git_setting *setting, void *context)
{
    struct claim *claim = context;
    char path[PATH_MAX];

    if (git_setting_is(setting, "core", "worktree"))
        claim->made = path_join(claim->folder, setting->value, path) && leads_to(path, claim->tree);
    return true;
}

/* By git's own test. */
static bool holds_repository(const char *folder)
{
    return entry_type(folder, "HEAD") && entry_type(folder, "objects") &&
           entry_type(folder, "refs");
}

/* A .git file can name any repository, so the repository has to agree. It has to be one, too: in a
 * workspace at X/worktrees/NAME, a command can write all that would make X pass for its own. */
static bool is_vouched(const struct repository *repository, const char *tree)
{
    OWNED(buf_free) struct buf config = BUF(GITCONFIG_MAX_LEN);
    struct claim claim = { repository->own, tree, false };
    char path[PATH_MAX], trees[PATH_MAX];

    if (path_within(repository->own, tree) && path_within(repository->common, tree))
        return true;
    if (!holds_repository(repository->common))
        return false;
    if (strcmp(repository->own, repository->common) == 0)
        return entry_read(repository->own, "config", &config) &&
               gitconfig_each(buf_slice(&config), note_claim, &claim) && claim.made;
    return path_join(repository->common, "worktrees", trees) &&
           path_within(repository->own, trees) &&
           pointer_read(repository->own, "gitdir", "", path) && path_go_up(path) &&
           leads_to(path, tree);
}

bool repository_find(const char *tree, struct arena *arena, struct repository *out, struct err *err)
{
    char path[PATH_MAX], own[PATH_MAX], common[PATH_MAX];

    *out = (struct repository){ 0 };
    if (!(pointer_read(tree, ".git", "gitdir: ", path) || path_join(tree, ".git", path)) ||
        !realpath(path, own) || !entry_type(own, "HEAD"))
        return true;

    bool shares = pointer_read(own, "commondir", "", path) && realpath(path, common);

    out->own = arena_string(arena, slice_of(own));
    out->common = shares ? arena_string(arena, slice_of(common)) : out->own;
    if (!out->own || !out->common)
        return fail_memory(err);
    out->vouched = is_vouched(out, tree);
    return true;
}

static const char *keep_revision(struct slice text, struct arena *arena)
{
    for (size_t i = 0; i < text.len; i++) {
        if (ascii_hex_value(text.ptr[i]) < 0)
            return NULL;
    }
    return text.len == 40 || text.len == 64 ? arena_string(arena, text) : NULL;
}

static const char *find_packed(const char *folder, const char *ref, struct arena *arena)
{
    OWNED(buf_free) struct buf packed = BUF(PACKED_REFS_MAX_LEN);

    if (!entry_read(folder, "packed-refs", &packed))
        return NULL;
    for (struct slice rest = buf_slice(&packed); rest.len;) {
        struct slice line = slice_take_until(&rest, '\n');
        struct slice revision = slice_take_until(&line, ' ');

        if (slice_is(line, ref))
            return keep_revision(revision, arena);
    }
    return NULL;
}

const char *repository_revision(const struct repository *repository, struct arena *arena)
{
    char ref[PATH_MAX] = "HEAD", path[PATH_MAX];

    for (int depth = 0; repository->vouched && depth < REF_MAX_DEPTH; depth++) {
        OWNED(buf_free) struct buf bytes = BUF(PATH_MAX);
        const char *folder = depth ? repository->common : repository->own;

        /* Not through a link, or any file of hex digits could be copied into the audit log. */
        if (!path_join(folder, ref, path) || !leads_to(path, path) ||
            !entry_read(folder, ref, &bytes))
            return find_packed(repository->common, ref, arena);

        struct slice text = without_line_ends(buf_slice(&bytes));

        if (!slice_take_prefix(&text, S("ref:")))
            return keep_revision(text, arena);
        text = slice_trim(text);
        if (!slice_starts(text, S("refs/")) || !slice_to_string(text, ref, sizeof(ref)))
            break;
    }
    return NULL;
}
