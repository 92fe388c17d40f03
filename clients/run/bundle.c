#include "clients/run/bundle.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "clients/output.h"
#include "clients/run/java_trust.h"
#include "common/environment.h"
#include "common/file.h"
#include "common/map.h"
#include "common/paths.h"
#include "common/textfile.h"

#define BUNDLE_MAX_LEN (16 * MIB)

const char *const system_bundles[] = {
    "/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch, Alpine */
    "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora, RHEL */
    "/etc/pki/tls/cert.pem",              /* the same */
    "/etc/ssl/ca-bundle.pem",             /* openSUSE */
    "/etc/ssl/cert.pem",                  /* the BSDs */
    NULL,
};

struct collection {
    struct buf text;
    struct map seen, files;
};

static void collection_free(struct collection *collection)
{
    buf_free(&collection->text);
    map_free(&collection->seen, NULL);
    map_free(&collection->files, NULL);
}

static bool add_once(struct collection *collection, struct slice certificate)
{
    if (map_get(&collection->seen, certificate))
        return true;
    buf_add(&collection->text, certificate);
    return map_add(&collection->seen, certificate, collection);
}

static bool is_border(struct slice line, struct slice opening)
{
    return slice_take_prefix(&line, opening) &&
           (slice_is(line, "CERTIFICATE-----") || slice_is(line, "TRUSTED CERTIFICATE-----"));
}

/* Copies whole certificates and nothing else: a PEM file may also hold a private key. */
static bool add_certificates(struct collection *collection, struct slice pem, struct err *err)
{
    OWNED(buf_free) struct buf block = BUF(BUNDLE_MAX_LEN);

    while (pem.len) {
        struct slice line = slice_take_until(&pem, '\n');

        line = slice_trim(slice_take_until(&line, '\r'));
        if (slice_starts(line, S("-----BEGIN ")))
            buf_clear(&block);
        if (block.len == 0 && !is_border(line, S("-----BEGIN ")))
            continue;
        buf_add(&block, line);
        buf_add_byte(&block, '\n');
        if (is_border(line, S("-----END "))) {
            if (!buf_ok(&block) || !add_once(collection, buf_slice(&block)))
                return fail_memory(err);
            buf_clear(&block);
        }
    }
    return buf_ok(&collection->text) ||
           fail(err, &ERR_TOO_LARGE, "the CA bundle is larger than %zu bytes", BUNDLE_MAX_LEN);
}

static bool add_file(struct collection *collection, const char *path, struct err *err)
{
    OWNED(buf_free) struct buf pem = BUF(BUNDLE_MAX_LEN);

    /* Many variables often name one file. */
    if (map_get(&collection->files, slice_of(path)))
        return true;
    if (!map_add(&collection->files, slice_of(path), collection))
        return fail_memory(err);
    return textfile_read(path, &pem, err) && add_certificates(collection, buf_slice(&pem), err);
}

static bool add_system_roots(struct collection *collection, struct err *err)
{
    for (size_t i = 0; system_bundles[i]; i++) {
        if (file_exists(system_bundles[i]))
            return add_file(collection, system_bundles[i], err);
    }
    return true;
}

/* A variable that names a missing file breaks only the client that reads it, and not the run. */
static void add_earlier_bundles(struct collection *collection)
{
    for (char **item = environ; *item; item++) {
        struct slice path = slice_of(*item);
        struct slice name = slice_take_until(&path, '=');
        struct err err;

        for (const char *const *known = ca_variables; *known && path.len; known++) {
            if (slice_equal_nocase(name, slice_of(*known)) &&
                !add_file(collection, (const char *)path.ptr, &err))
                print_warning("left %.*s out of the CA bundle: %s", SLICE_ARG(name), err.message);
        }
    }
}

static bool make_folder(struct bundle *bundle, struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    const char *parent = getenv("TMPDIR");
    char *folder, *file;

    if (!path_absolute(parent && parent[0] ? parent : "/tmp", NULL, &arena, &parent, err))
        return false;
    if (asprintf(&folder, "%s/locum-run-XXXXXX", parent) < 0)
        return fail_memory(err);
    if (!mkdtemp(folder)) {
        err_set_errno(err, "cannot make a folder in %s", parent);
        free(folder);
        return fail_hint(err, "Set TMPDIR to a folder that you can write to.");
    }
    bundle->folder = folder;
    if (asprintf(&file, "%s/ca-bundle.pem", folder) < 0)
        return fail_memory(err);
    bundle->file = file;
    return true;
}

/* Not file_write: nothing here outlives a crash, and waiting for the disk would slow each run. */
static bool write_new_file(const char *path, struct slice bytes, struct err *err)
{
    OWNED(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);

    return (fd >= 0 && fd_write_all(fd, bytes)) || fail_errno(err, "cannot write %s", path);
}

bool bundle_create(struct slice locum_root, struct bundle *out, struct err *err)
{
    OWNED(collection_free) struct collection collection = { .text = BUF(BUNDLE_MAX_LEN) };

    *out = (struct bundle){ 0 };
    if (!add_system_roots(&collection, err))
        return false;
    add_earlier_bundles(&collection);
    return add_certificates(&collection, locum_root, err) && make_folder(out, err) &&
           write_new_file(out->file, buf_slice(&collection.text), err);
}

bool bundle_add_java(struct bundle *bundle, struct buf *options, struct err *err)
{
    OWNED(buf_free) struct buf pem = BUF(BUNDLE_MAX_LEN);
    OWNED(buf_free) struct buf store = BUF(BUNDLE_MAX_LEN);
    char *file;

    if (asprintf(&file, "%s/java-trust.p12", bundle->folder) < 0)
        return fail_memory(err);
    bundle->java_file = file;
    java_trust_option(file, options);
    return (buf_ok(options) || fail_memory(err)) && file_read(bundle->file, &pem, err) &&
           java_trust_encode(buf_slice(&pem), &store, err) &&
           write_new_file(file, buf_slice(&store), err);
}

void bundle_remove(struct bundle *bundle)
{
    if (bundle->java_file)
        unlink(bundle->java_file);
    if (bundle->file)
        unlink(bundle->file); /* rmdir reports a failure */
    if (bundle->folder && rmdir(bundle->folder) != 0 && errno != ENOENT)
        print_warning("cannot remove %s: %s", bundle->folder, strerror(errno));
    string_free(&bundle->java_file);
    string_free(&bundle->file);
    string_free(&bundle->folder);
}
