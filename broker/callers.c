#include "broker/callers.h"

#include <stdlib.h>

static const struct err_kind ERR_TOO_MANY_CONNECTIONS = { "too_many_connections", 429 };

struct caller {
    unsigned connections;
    char name[];
};

static struct caller *find_or_add(struct callers *callers, const char *text)
{
    struct slice name = slice_make(text, strlen(text));
    struct caller *caller = map_get(&callers->by_name, name);

    if (caller)
        return caller;
    caller = calloc(1, sizeof(*caller) + name.len + 1);
    if (!caller || !map_add(&callers->by_name, name, caller)) {
        free(caller);
        return NULL;
    }
    memcpy(caller->name, name.ptr, name.len);
    return caller;
}

bool callers_enter(struct callers *callers, const char *name, unsigned limit, struct caller **out,
                   struct err *err)
{
    pthread_mutex_lock(&callers->mutex);
    struct caller *caller = find_or_add(callers, name);
    bool has_room = caller && caller->connections < limit;
    if (has_room)
        caller->connections++;
    pthread_mutex_unlock(&callers->mutex);

    *out = has_room ? caller : NULL;
    if (has_room)
        return true;
    if (!caller)
        return fail_memory(err);
    err_set(err, &ERR_TOO_MANY_CONNECTIONS, "'%s' has %u connections open already", name, limit);
    return fail_hint(err, "Nothing was done. Use one of those, or close some.");
}

void callers_leave(struct callers *callers, struct caller **caller)
{
    if (!*caller)
        return;
    pthread_mutex_lock(&callers->mutex);
    if (--(*caller)->connections == 0)
        free(map_remove(&callers->by_name, slice_of((*caller)->name)));
    pthread_mutex_unlock(&callers->mutex);
    *caller = NULL;
}

void callers_free(struct callers *callers)
{
    map_free(&callers->by_name, free);
}
