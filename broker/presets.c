#include "broker/presets.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/embedded.h"
#include "common/paths.h"
#include "common/policy/shape.h"
#include "common/textfile.h"

#define SUFFIX ".json"

extern const struct embedded_file embedded_presets[];

static struct arena shapes_arena;
static const char **shapes;

/* For each of a prefix's first bytes: which of 64 groups of shapes take that byte there. */
static uint64_t shapes_by_byte[3][256];

static struct preset *add_named(struct presets *presets, const char *file_name)
{
    struct preset *preset = &presets->items[presets->count];

    preset->name =
        arena_string(&presets->arena, slice_make(file_name, strlen(file_name) - strlen(SUFFIX)));
    presets->count += preset->name != NULL;
    return preset->name ? preset : NULL;
}

static bool note_problem(struct presets *presets, struct preset *preset, struct err *err)
{
    preset_free(preset);
    preset->problem = arena_string(&presets->arena, slice_of(err->message));
    return preset->problem || fail_memory(err);
}

static void index_shape(size_t index)
{
    struct slice prefix = shape_prefix(shapes[index]);

    for (size_t at = 0; prefix.len > 0 && at < COUNT(shapes_by_byte); at++) {
        for (size_t c = 0; c < COUNT(shapes_by_byte[at]); c++) {
            if (at >= prefix.len || ascii_lower((uint8_t)c) == ascii_lower(prefix.ptr[at]))
                shapes_by_byte[at][c] |= UINT64_C(1) << (index % 64);
        }
    }
}

static size_t count_built_in(void)
{
    size_t count = 0;

    while (embedded_presets[count].name)
        count++;
    return count;
}

/* Unless presets has one of its name. */
static bool add_built_in(struct presets *presets, const struct embedded_file *file, struct err *err)
{
    struct preset *preset = add_named(presets, file->name);

    if (!preset)
        return fail_memory(err);
    if (presets_find(presets, preset->name) != preset) {
        presets->count--;
        return true;
    }
    return preset_parse(file->bytes, preset, err) || note_problem(presets, preset, err);
}

static bool keep_shapes(const struct embedded_file *file, size_t *count, struct err *err)
{
    struct preset preset = { 0 };
    OWNED(presets_free) struct presets one = { .items = &preset };

    if (!add_built_in(&one, file, err))
        return false;
    for (size_t part = 0; preset.secret && part < preset.secret->part_count; part++) {
        shapes[*count] =
            arena_string(&shapes_arena, slice_of(preset.secret->parts[part].placeholder));
        if (!shapes[*count])
            return fail_memory(err);
        index_shape((*count)++);
    }
    return true;
}

bool presets_load(struct err *err)
{
    size_t count = 0;

    shapes = arena_alloc(&shapes_arena, count_built_in() * SECRET_MAX_PARTS + 1, sizeof(*shapes));
    if (!shapes)
        return fail_memory(err);
    for (const struct embedded_file *file = embedded_presets; file->name; file++) {
        if (!keep_shapes(file, &count, err))
            return false;
    }
    return true;
}

void presets_unload(void)
{
    arena_free(&shapes_arena);
    shapes = NULL;
}

const char *const *presets_shapes(void)
{
    static const char *const none[] = { NULL };

    return shapes ? shapes : none;
}

bool presets_shape_may_start(struct slice text)
{
    return text.len >= COUNT(shapes_by_byte) &&
           (shapes_by_byte[0][text.ptr[0]] & shapes_by_byte[1][text.ptr[1]] &
            shapes_by_byte[2][text.ptr[2]]);
}

static bool read_file(struct preset *preset, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(PRESET_MAX_LEN);
    struct stat status;

    /* Opening a FIFO would wait for ever. */
    if (stat(preset->file, &status) == 0 && !S_ISREG(status.st_mode))
        return fail(err, &ERR_INVALID, "it is not a regular file");
    return textfile_read(preset->file, &text, err) && preset_parse(buf_slice(&text), preset, err);
}

static void folder_close(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

static bool read_folder(const char *path, struct presets *out, struct err *err)
{
    OWNED(folder_close) DIR *folder = opendir(path);

    if (!folder && errno == ENOENT)
        return true;
    if (!folder) {
        err_set_errno(err, "cannot open %s", path);
        err->kind = &ERR_INVALID;
        return fail_hint(err, "Make it a folder that the daemon can read, or remove it.");
    }
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);

        if (!entry)
            return errno == 0 || fail_errno(err, "cannot read %s", path);
        /* Editors keep their locks and macOS its metadata in names that start with a dot. */
        if (entry->d_name[0] == '.' || !slice_ends(slice_of(entry->d_name), S(SUFFIX)))
            continue;
        if (out->count == PRESETS_MAX_FILES)
            return fail(err, &ERR_INVALID, "%s has more than %d presets", path, PRESETS_MAX_FILES);

        struct preset *preset = add_named(out, entry->d_name);
        if (!preset)
            return fail_memory(err);
        if (!path_absolute(entry->d_name, path, &out->arena, &preset->file, err) ||
            (!read_file(preset, err) && !note_problem(out, preset, err)))
            return false;
    }
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct preset *)a)->name, ((const struct preset *)b)->name);
}

bool presets_read(const char *config_dir, struct presets *out, struct err *err)
{
    const char *folder = NULL;

    *out = (struct presets){ 0 };
    out->items =
        arena_alloc(&out->arena, count_built_in() + PRESETS_MAX_FILES, sizeof(*out->items));
    if (!out->items)
        return fail_memory(err);
    if (!path_absolute("presets", config_dir, &out->arena, &folder, err) ||
        !read_folder(folder, out, err))
        return false;
    for (const struct embedded_file *file = embedded_presets; file->name; file++) {
        if (!add_built_in(out, file, err))
            return false;
    }
    qsort(out->items, out->count, sizeof(*out->items), compare_names);
    return true;
}

void presets_free(struct presets *presets)
{
    for (size_t i = 0; i < presets->count; i++)
        preset_free(&presets->items[i]);
    arena_free(&presets->arena);
    *presets = (struct presets){ 0 };
}

const struct preset *presets_find(const struct presets *presets, const char *name)
{
    for (size_t i = 0; name && i < presets->count; i++) {
        if (strcmp(presets->items[i].name, name) == 0)
            return &presets->items[i];
    }
    return NULL;
}

bool presets_need(const struct presets *presets, const char *name, const struct preset **out,
                  struct err *err)
{
    const struct preset *preset = presets_find(presets, name);

    if (!preset) {
        err_set(err, &ERR_NOT_FOUND, "there is no preset '%.64s'", name);
        return fail_hint(err, "'locum preset list' names them.");
    }
    if (preset->problem) {
        err_set(err, &ERR_INVALID, "the preset '%s' is unusable: %s", name, preset->problem);
        return preset->file ? fail_hint(err, "Mend or remove %s.", preset->file) : false;
    }
    *out = preset;
    return true;
}
