/* broker/console/site.h: what the TCP port serves, where browsers can reach it: the console's
 * files and the admin API, to this site's own pages alone. */
#pragma once
#include "broker/http.h"

#define CONSOLE_PATH "/console/"

/* For every answer. Ends with a NULL name. */
extern const struct http_header SITE_HEADERS[];

/* context is the struct broker. */
http_handler site_handle;
