/* Failing each allocation in turn, for tests named test_scarce_*, which are linked with ld's
 * --wrap. It covers Locum's own, jansson's, and each piece of an arena. Include it once. */
#pragma once
#include "common/arena.h"

static struct {
    size_t due, left; /* counts of allocations; left is 0 while there is plenty */
    bool has_failed;
} scarcity;

/* Repeats what follows until it meets no failure. Inside, bracket the call that is on trial with
 * make_scarce and make_plenty. */
#define FOR_EACH_FAILURE()                                                                         \
    for (scarcity.due = 1, scarcity.has_failed = true; scarcity.has_failed; scarcity.due++)

static inline void make_scarce(void)
{
    scarcity.left = scarcity.due;
    scarcity.has_failed = false;
}

/* Returns whether an allocation failed. */
static inline bool make_plenty(void)
{
    scarcity.left = 0;
    return scarcity.has_failed;
}

static inline bool is_due_to_fail(void)
{
    if (scarcity.left == 0 || --scarcity.left > 0)
        return false;
    scarcity.has_failed = true;
    return true;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-definitions-in-headers) */
#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return is_due_to_fail() ? (failure) : __real_##name arguments;                             \
    }

WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, arena_alloc, (struct arena * arena, size_t count, size_t size), (arena, count, size),
     NULL)
WRAP(char *, arena_string, (struct arena * arena, struct slice text), (arena, text), NULL)
WRAP(bool, arena_keep, (struct arena * arena, struct slice *bytes), (arena, bytes), false)
/* NOLINTEND(bugprone-macro-parentheses, misc-definitions-in-headers) */
