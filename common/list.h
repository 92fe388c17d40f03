/* common/list.h: a circular, intrusive list. A head and a member have the same type. */
#pragma once
#include "common/base.h"

struct list {
    struct list *previous, *next;
};

/* The body may remove the current member, and no other. */
#define LIST_EACH(member, head)                                                                    \
    for (struct list * (member) = (head)->next, *following = (member)->next; (member) != (head);   \
         (member) = following, following = (member)->next)

static inline void list_init(struct list *list)
{
    list->previous = list->next = list;
}

/* Of a head: it has no members. Of a member: it is in no list. */
static inline bool list_is_empty(const struct list *list)
{
    return list->next == list;
}

static inline void list_append(struct list *head, struct list *member)
{
    member->previous = head->previous;
    member->next = head;
    head->previous->next = member;
    head->previous = member;
}

/* Safe to repeat. */
static inline void list_remove(struct list *member)
{
    member->previous->next = member->next;
    member->next->previous = member->previous;
    list_init(member);
}

/* Of a list that is not empty. */
static inline struct list *list_take_first(struct list *head)
{
    struct list *member = head->next;

    head->next = member->next;
    head->next->previous = head;
    list_init(member);
    return member;
}

/* Appends the members of from to the list at to, leaving from empty. */
static inline void list_move_all(struct list *from, struct list *to)
{
    if (list_is_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}
