/* common/id.h: random ids and token strings, and the names that people give things. */
#pragma once
#include "common/err.h"

#define ID_SIZE 32
#define ID_RANDOM_CHARACTERS 20
#define NAME_MAX_LEN 64
#define SUBJECT_MAX_LEN 128

#define TOKEN_PREFIX "lcm_"
#define TOKEN_SHAPE TOKEN_PREFIX "{alnum:40}" /* 238 bits */
#define IDENTITY_KEY_SHAPE "lck_{alnum:40}"
#define SESSION_KEY_SHAPE "lcs_{alnum:40}"
#define RENEWAL_KEY_SHAPE "lcr_{alnum:40}"

/* "PREFIX_" and 20 random lower-case letters and digits (100 bits), as in "tok_…".
 * The prefix has three letters. */
void id_generate(const char *prefix, char out[ID_SIZE]);

/* For a thread that makes many: random bytes that were drawn ahead. Zeroed, it has none. */
struct id_source {
    uint8_t random[64][ID_RANDOM_CHARACTERS];
    size_t left;
};

void id_generate_from(struct id_source *source, const char *prefix, char out[ID_SIZE]);

/* As id_generate, but the first 7 tell the time, so that ids made together sort together. The other
 * 13 are random (65 bits). */
void id_generate_in_order(const char *prefix, char out[ID_SIZE]);

/* Letters, digits and "._-", starting with a letter or digit; also ':' where with_colon.
 * what names the thing in the error. */
MUST_USE bool name_check(const char *what, struct slice name, bool with_colon, struct err *err);
