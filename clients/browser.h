/* clients/browser.h: opening a page in the user's browser. Show its address too: a failure here is
 * a warning at most. */
#pragma once
#include "common/err.h"

/* Whether there is one to open: $BROWSER, or on a desktop's terminal, xdg-open. */
bool browser_available(void);

/* Other users of the machine can read the address, as they can any program's arguments. */
void browser_open(const char *url);

/* For an address that is a credential: the browser is given a private file that leads to it. */
MUST_USE bool browser_open_privately(const char *url, const char *page_path, struct err *err);
