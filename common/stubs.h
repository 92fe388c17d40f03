/* common/stubs.h: what the broker and its clients agree on about stub files (docs/stubs.md). */
#pragma once
#include "common/json.h"

#define STUB_PATH_MAX_LEN 200

/* Whether it stays beneath any folder: names of letters, digits and "._-", with '/' between. */
bool is_stub_path(struct slice path);

/* Whether path is that of the file, or of a folder above it. */
bool stub_path_leads_to(struct slice path, struct slice file);

/* A token's `files`, which stubs_validate has passed; NULL if it has none. */
const json_t *stubs_of(const json_t *token);

/* The broker may be another machine, and these paths will be written to. */
MUST_USE bool stubs_validate(const json_t *token, struct err *err);
