/* common/base.h: what every file needs. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LOCUM_VERSION "0.1.0"

#define MUST_USE __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Calls release(&variable) when the variable leaves its scope. */
#define OWNED(release) __attribute__((cleanup(release)))

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

static inline int64_t int64_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t int64_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline size_t size_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t size_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* For OWNED: releases what malloc returned. */
void string_free(char **string);

/* For OWNED: wipes a NUL-terminated string, then releases it. */
void string_wipe_free(char **string);

/* For OWNED: closes a descriptor that is not -1. */
void fd_close(int *fd);

/* First call of every program: readies libsodium, and has jansson wipe what it frees. */
MUST_USE bool base_init(void);
