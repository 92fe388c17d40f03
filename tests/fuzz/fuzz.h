/* What the libFuzzer targets share. */
#pragma once
#include <stdio.h>
#include <stdlib.h>

#include "common/err.h"

#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __LINE__))

/* For a call that fills err. */
#define REQUIRE_OK(condition, err) ((condition) ? (void)0 : give_up((err)->message, __LINE__))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

_Noreturn static inline void give_up(const char *condition, int line)
{
    fprintf(stderr, "line %d: %s\n", line, condition);
    abort();
}

/* Readies the libraries, the first time. */
static inline struct slice fuzz_input(const uint8_t *data, size_t size)
{
    static bool ready;

    REQUIRE(ready || (ready = base_init()));
    return slice_make(data, size);
}

/* 0 once the input has run out. */
static inline uint8_t take_byte(struct slice *in)
{
    uint8_t byte = in->len ? in->ptr[0] : 0;
    *in = slice_skip(*in, 1);
    return byte;
}
