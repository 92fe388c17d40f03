#include "common/id.h"

#include <sodium.h>

#include "common/clock.h"

#define ID_TIME_CHARACTERS 7
#define ID_TICK_MS 32

static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";

static void spell(const char *prefix, const uint8_t random[ID_RANDOM_CHARACTERS], char *out)
{
    out = mempcpy(out, prefix, strnlen(prefix, 3));
    *out++ = '_';
    for (size_t i = 0; i < ID_RANDOM_CHARACTERS; i++)
        *out++ = alphabet[random[i] % 32];
    *out = '\0';
}

void id_generate(const char *prefix, char out[ID_SIZE])
{
    uint8_t random[ID_RANDOM_CHARACTERS];

    randombytes_buf(random, sizeof(random));
    spell(prefix, random, out);
}

void id_generate_from(struct id_source *source, const char *prefix, char out[ID_SIZE])
{
    if (source->left == 0) {
        randombytes_buf(source->random, sizeof(source->random));
        source->left = COUNT(source->random);
    }
    spell(prefix, source->random[--source->left], out);
}

void id_generate_in_order(const char *prefix, char out[ID_SIZE])
{
    uint64_t ticks = (uint64_t)clock_wall_ms() / ID_TICK_MS;

    id_generate(prefix, out);
    char *time = out + strlen(out) - ID_RANDOM_CHARACTERS;
    for (size_t i = ID_TIME_CHARACTERS; i-- > 0; ticks /= 32)
        time[i] = alphabet[ticks % 32];
}

bool name_check(const char *what, struct slice name, bool with_colon, struct err *err)
{
    const char *marks = with_colon ? "._-:" : "._-";
    bool ok = name.len > 0 && name.len <= NAME_MAX_LEN && ascii_is_alnum(name.ptr[0]);

    for (size_t i = 0; ok && i < name.len; i++)
        ok = ascii_is_alnum(name.ptr[i]) || ascii_in(name.ptr[i], marks);
    if (ok)
        return true;
    /* Not quoted: it may be a secret that was typed in the wrong place. */
    err_set(err, &ERR_INVALID, "that is not a valid %s name", what);
    return fail_hint(err, "Use 1 to %d letters, digits and '%s', starting with a letter or digit.",
                     NAME_MAX_LEN, marks);
}
