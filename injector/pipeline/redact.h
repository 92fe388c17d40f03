/* injector/pipeline/redact.h: masking tokens and placeholders in what is recorded or logged.
 * Only their hashes are stored, so they are known by their shapes, wherever they appear. */
#pragma once
#include "injector/link/catalog.h"
#include "injector/link/grant.h"

/* If text has any, even percent-encoded, it becomes a masked copy in arena. grant, which may be
 * NULL, adds the shapes that have no prefix to know them by. False without memory. */
MUST_USE bool redact(const struct catalog *catalog, const struct grant *grant, struct slice *text,
                     struct arena *arena);
