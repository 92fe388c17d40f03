/* common/environment.h: the variables that send a command's requests through Locum. */
#pragma once
#include "common/arena.h"
#include "common/json.h"

/* Zeroed, it is empty. */
struct environment {
    char **items; /* "NAME=VALUE", ending with NULL */
    size_t count;
    struct arena arena;
};

/* The variables that name a CA bundle. Ends with NULL. */
extern const char *const ca_variables[];

/* inherited, with all that sends a command's requests through Locum. token is the broker's answer
 * to issuing one. Call environment_free whatever the result. */
MUST_USE bool environment_build(char *const *inherited, const json_t *token,
                                const char *bundle_file, struct environment *out, struct err *err);

/* Adds the same for a sandbox, whose proxy is at that port of its own loopback. */
MUST_USE bool environment_add_sandboxed(struct environment *environment, const json_t *token,
                                        uint16_t proxy_port, const char *bundle_file,
                                        struct err *err);

/* The same for a sandbox that is not Locum's (docs/outside.md), which inherits nothing. The paths
 * are the sandbox's; stubs_at is NULL if it has no stubs. Call environment_free whatever the
 * result. */
MUST_USE bool environment_build_outside(const json_t *token, const char *ca_file,
                                        const char *stubs_at, struct environment *out,
                                        struct err *err);

/* Whether it can be one of those paths: absolute, and free of control characters. */
bool environment_takes_path(const char *path);

/* Whether a URL's host is one that no_proxy knows as loopback. */
bool environment_is_loopback(const char *host);

/* Whether environment_build sets or removes the variable, whatever the token. */
bool environment_reserves(struct slice name);

/* Replaces every item of that name: an environment can hold several. */
MUST_USE bool environment_set(struct environment *environment, const char *name, struct slice value,
                              struct err *err);

/* Appends to git's GIT_CONFIG_* settings, which override all of its files. */
MUST_USE bool environment_add_git_setting(struct environment *environment, struct slice key,
                                          struct slice value, struct err *err);

/* Points a stub file's variables at it, as it lies beneath folder. */
MUST_USE bool stub_set_variables(const json_t *file, const char *folder,
                                 struct environment *environment, struct err *err);

/* Sets each of the token's `defaults`, unless one of its variables is set already. */
MUST_USE bool stubs_set_defaults(const json_t *token, struct environment *environment,
                                 struct err *err);

/* The value, or NULL. */
const char *environment_get(const struct environment *environment, const char *name);

void environment_free(struct environment *environment);

/* Appends the proxy's URL with the token as its password. */
MUST_USE bool token_proxy_url(const json_t *token, struct buf *out, struct err *err);
