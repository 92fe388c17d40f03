/* clients/cli/complete.h: what may come next on a command line, for the shells' scripts. */
#pragma once

/* The scripts run `locum __complete WORD...`, with the words after "locum" up to the cursor. */
#define COMPLETE_COMMAND "__complete"

/* words end with NULL, and the last is the one to complete. The first line printed is "files",
 * "folders" or "programs", which the shell finds itself, or "words". Then each line is a word, a
 * space and a note. Users save the scripts, so this must not change. */
void complete_words(char *const *words);
