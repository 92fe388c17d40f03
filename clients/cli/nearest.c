#include "clients/cli/nearest.h"

#define WORD_MAX_LEN 128
#define PREFIX_MIN_LEN 3
#define MAX_EDITS 3
#define ABBREVIATED 4 /* between the distances of one edit and of two */
#define FAR SIZE_MAX

/* The fewest insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t count_edits(struct slice a, struct slice b)
{
    size_t rows[3][WORD_MAX_LEN + 1] = { 0 };

    for (size_t j = 0; j <= b.len; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a.len; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];

        row[0] = i;
        for (size_t j = 1; j <= b.len; j++) {
            uint8_t from = ascii_lower(a.ptr[i - 1]), to = ascii_lower(b.ptr[j - 1]);

            row[j] = size_min(size_min(above[j], row[j - 1]) + 1, above[j - 1] + (from != to));
            if (i > 1 && j > 1 && from == ascii_lower(b.ptr[j - 2]) &&
                to == ascii_lower(a.ptr[i - 2]))
                row[j] = size_min(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a.len % 3][b.len];
}

/* Lower is nearer: the same, then in another case, then one edit, an abbreviation, more edits. */
static size_t distance_between(struct slice typed, struct slice word)
{
    if (slice_equal(typed, word))
        return 0;
    if (typed.len > WORD_MAX_LEN || word.len > WORD_MAX_LEN)
        return FAR;

    size_t edits = count_edits(typed, word), longer = size_max(typed.len, word.len);
    size_t allowed = longer == 2 ? 1 : size_min(longer / 3, MAX_EDITS);
    size_t distance = edits <= allowed ? 2 * edits + 1 : FAR;

    return typed.len >= PREFIX_MIN_LEN && slice_starts(word, typed)
               ? size_min(distance, ABBREVIATED)
               : distance;
}

bool nearest_offer(struct nearest *nearest, struct slice word)
{
    size_t distance = distance_between(nearest->typed, word);

    if (distance == FAR || (nearest->best.len && distance >= nearest->distance))
        return false;
    nearest->best = word;
    nearest->distance = distance;
    return true;
}
