/* broker/presets.h: the presets built in from config/presets/, and the user's own. */
#pragma once
#include "broker/preset.h"

#define PRESETS_MAX_FILES 256
#define PRESET_MAX_LEN (256 * KIB)

/* Keeps only the built-in ones' shapes: parsed, presets are large, and few calls need them.
 * Call before starting threads. */
MUST_USE bool presets_load(struct err *err);
void presets_unload(void);

/* The shapes of the built-in ones' placeholders. Ends with NULL. */
const char *const *presets_shapes(void);

/* A quick test. False only if none of those shapes that has a prefix can match at text's start. */
bool presets_shape_may_start(struct slice text);

/* The presets as they are at one moment, in order of name. Zeroed, it is empty. */
struct presets {
    struct preset *items;
    size_t count;
    struct arena arena;
};

/* A file in config_dir/presets takes the place of the built-in preset of its name, even if it is
 * unusable: it may have been the stricter one. Call presets_free whatever the result. */
MUST_USE bool presets_read(const char *config_dir, struct presets *out, struct err *err);
void presets_free(struct presets *presets);

/* It may be unusable. NULL if there is none, or name is NULL. */
const struct preset *presets_find(const struct presets *presets, const char *name);
/* Fails unless it is there and usable. */
MUST_USE bool presets_need(const struct presets *presets, const char *name,
                           const struct preset **out, struct err *err);
