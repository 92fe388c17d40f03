#include "injector/enrolment.h"

#include <libgen.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>

#include "common/file.h"
#include "common/id.h"
#include "common/policy/shape.h"
#include "common/textfile.h"
#include "injector/link/client.h"

#define KEY_SHAPE "lci_{alnum:40}"
#define KEY_MIN_LEN 32
#define FILE_MAX_SIZE (4 * KIB)

static bool could_be_key(struct slice text)
{
    bool ok = text.len >= KEY_MIN_LEN && text.len <= LINK_KEY_MAX_LEN;

    for (size_t i = 0; ok && i < text.len; i++)
        ok = ascii_is_alnum(text.ptr[i]) || ascii_in(text.ptr[i], "-._~+/=");
    return ok;
}

bool enrolment_read_key(const char *path, struct buf *out, struct err *err)
{
    OWNED(buf_free) struct buf bytes = BUF(FILE_MAX_SIZE), text = BUF(2 * FILE_MAX_SIZE);

    if (!file_read_private(path, &bytes, err) || !text_decode(buf_slice(&bytes), &text, err)) {
        if (err->kind == &ERR_NOT_FOUND)
            err_set_hint(err, "`locum-injector --enrol NAME` makes it.");
        return fail_context(err, "join.key_file");
    }

    struct slice key = slice_trim_lines(buf_slice(&text));
    if (!could_be_key(key)) {
        err_set(err, &ERR_INVALID,
                "join.key_file: %s must be one line of %d to %d characters, as in base64 or hex",
                path, KEY_MIN_LEN, LINK_KEY_MAX_LEN);
        return fail_hint(err, "Move it away, and `locum-injector --enrol NAME` makes a new key.");
    }
    *out = BUF(LINK_KEY_MAX_LEN + 1);
    buf_add(out, key);
    return buf_string(out) || fail_memory(err);
}

static bool make_key(const char *path, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(FILE_MAX_SIZE);
    char copy[PATH_MAX];

    if (!slice_to_string(slice_of(path), copy, sizeof(copy)))
        return fail(err, &ERR_INVALID, "the path is too long");
    shape_generate(KEY_SHAPE, &text);
    buf_add_byte(&text, '\n');
    if (!buf_ok(&text))
        return fail_memory(err);
    if (!folder_make(dirname(copy), err) || !file_write(path, buf_slice(&text), 0600, err))
        return fail_hint(err, "Set join.key_file to a path that this user can write.");
    fprintf(stderr, "Made the key %s.\n", path);
    return true;
}

bool enrolment_print(const char *name, const char *path, struct err *err)
{
    OWNED(buf_free) struct buf key = { 0 };
    uint8_t digest[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof(digest) + 1];

    if (!name_check("injector", slice_of(name), false, err) ||
        (!file_exists(path) && !make_key(path, err)) || !enrolment_read_key(path, &key, err))
        return false;
    crypto_hash_sha256(digest, key.ptr, key.len);
    sodium_bin2hex(hex, sizeof(hex), digest, sizeof(digest));
    fputs("Add this to link.injectors in each broker's config.json, and restart the broker:\n",
          stderr);
    printf("{\"%s\": {\"key_sha256\": \"%s\"}}\n", name, hex);
    return fflush(stdout) == 0 || fail_errno(err, "cannot write to standard output");
}
