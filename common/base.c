#include "common/base.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/json_memory.h"

void string_free(char **string)
{
    free(*string);
    *string = NULL;
}

void string_wipe_free(char **string)
{
    if (*string)
        sodium_memzero(*string, strlen(*string));
    string_free(string);
}

void fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool base_init(void)
{
    json_memory_init();
    json_object_seed(0); /* now, before any thread can race to it */
    return sodium_init() >= 0;
}
