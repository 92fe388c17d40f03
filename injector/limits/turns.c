#include "injector/limits/turns.h"

#include <stdlib.h>

/* It exists only while something waits in it. */
struct line {
    struct list in_order, items;
    size_t count;
    uintptr_t party;
};

static struct slice key_of(const uintptr_t *party)
{
    return slice_make(party, sizeof(*party));
}

void turns_init(struct turns *turns)
{
    *turns = (struct turns){ 0 };
    list_init(&turns->order);
}

void turns_free(struct turns *turns)
{
    map_free(&turns->lines, free);
}

static struct line *open_line(struct turns *turns, uintptr_t party)
{
    struct line *line = calloc(1, sizeof(*line));

    if (!line || !map_add(&turns->lines, key_of(&party), line)) {
        free(line);
        return NULL;
    }
    line->party = party;
    list_init(&line->items);
    list_append(&turns->order, &line->in_order);
    return line;
}

bool turns_add(struct turns *turns, const void *party, struct list *item)
{
    uintptr_t key = (uintptr_t)party;
    struct line *line = map_get(&turns->lines, key_of(&key));

    if ((!line && !(line = open_line(turns, key))) || line->count == TURNS_MAX_LINE)
        return false;
    list_append(&line->items, item);
    line->count++;
    return true;
}

struct list *turns_take(struct turns *turns)
{
    if (list_is_empty(&turns->order))
        return NULL;
    struct line *line = CONTAINER_OF(turns->order.next, struct line, in_order);
    struct list *item = list_take_first(&line->items);

    list_remove(&line->in_order);
    if (--line->count > 0)
        list_append(&turns->order, &line->in_order);
    else
        free(map_remove(&turns->lines, key_of(&line->party)));
    return item;
}
