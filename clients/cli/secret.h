/* clients/cli/secret.h: the pieces of a secret's definition, as `struct field` formats. */
#pragma once
#include "common/json.h"

void format_host(const json_t *host, struct buf *out);
/* As the flags that would make it. */
void format_host_and_slots(const json_t *host, struct buf *out);
void format_part(const json_t *part, struct buf *out);
