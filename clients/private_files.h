/* clients/private_files.h: the keys and passwords that config.json names by their files. A sandbox
 * hides them, and `locum doctor` checks their modes. */
#pragma once
#include "common/config.h"

#define PRIVATE_FILES_MAX (6 + 2 * WEBHOOKS_MAX)

/* Borrowed from the configuration. An item is NULL where it names none, and need not exist. */
struct private_files {
    const char *items[PRIVATE_FILES_MAX];
};

/* Without the files of outside sources, which are not Locum's own. */
struct private_files private_files_of(const struct config *config);
