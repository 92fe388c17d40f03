#include "broker/unlock.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>

#include "broker/key_command.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/prompt.h"
#include "common/textfile.h"
#include "store/migrate.h"

#define KEY_COMMAND_TIMEOUT_MS (30 * SECOND_MS)

struct new_key {
    struct buf text;
    struct rotation *rotation;
};

/* The same key may be saved as UTF-16 or with a byte order mark; it may also be binary. */
static bool normalise(struct slice raw, struct buf *out, struct err *err)
{
    if (!text_decode(raw, out, err)) {
        buf_clear(out);
        buf_add(out, raw);
    }
    out->len = text_without_line_end(buf_slice(out)).len;
    return buf_ok(out) || fail_memory(err);
}

bool unlock_read_file(const char *path, struct buf *out, struct err *err)
{
    OWNED(buf_free) struct buf raw = BUF(UNLOCK_KEY_LIMIT);

    return file_read_private(path, &raw, err) && normalise(buf_slice(&raw), out, err);
}

static bool read_from_command(const struct paths *paths, const struct config *config,
                              struct buf *out, struct err *err)
{
    OWNED(buf_free) struct buf raw = BUF(UNLOCK_KEY_LIMIT);

    if (key_command_run(config->store.key_command, paths->config_dir, KEY_COMMAND_TIMEOUT_MS, &raw,
                        err))
        return normalise(buf_slice(&raw), out, err);
    err_set_hint(err, "It must print the key and exit with status 0. Try it by hand.");
    return fail_context(err, "%s: store: key_command", paths->config_file);
}

static bool read_passphrase(const struct config *config, int fd, bool is_new, struct buf *out,
                            struct err *err)
{
    OWNED(buf_free) struct buf raw = BUF(UNLOCK_KEY_LIMIT);

    if (fd >= 0)
        return fd_read_all(fd, "the passphrase", &raw, err) && normalise(buf_slice(&raw), out, err);
    if (config->store.passphrase_file)
        return unlock_read_file(config->store.passphrase_file, out, err);
    if (!prompt_available()) {
        err_set(err, &ERR_STORE_KEY, "the store needs a passphrase, and there is no terminal");
        return fail_hint(err, "Run 'locum serve' on a terminal, or set store.passphrase_file.");
    }
    return is_new ? prompt_new_secret("Passphrase for the new store: ", out, err)
                  : prompt_secret("Passphrase for the store: ", out, err);
}

static bool write_key_file(const char *path, struct slice key, struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(UNLOCK_KEY_LIMIT + 1);
    char copy[PATH_MAX];

    if (!slice_to_string(slice_of(path), copy, sizeof(copy)))
        return fail(err, &ERR_INVALID, "the key file's path is too long");
    buf_add(&text, key);
    buf_add_byte(&text, '\n');
    if (!buf_ok(&text))
        return fail_memory(err);
    return folder_make(dirname(copy), err) && file_write(path, buf_slice(&text), 0600, err);
}

static bool generate_key(struct buf *out, struct err *err)
{
    store_generate_key(out);
    out->len = text_without_line_end(buf_slice(out)).len;
    return buf_ok(out) || fail_memory(err);
}

static bool read_key_file(const struct paths *paths, const char *path, bool is_new, struct buf *out,
                          struct err *err)
{
    OWNED(store_close) struct store *never_opened = NULL;
    struct err wanted;

    if (file_exists(path))
        return unlock_read_file(path, out, err);
    if (is_new)
        return generate_key(out, err) && write_key_file(path, buf_slice(out), err);

    /* A new key could not open this store. Have the store say which kind it wants. */
    if (store_open(paths->store_file, NULL, &never_opened, &wanted))
        return fail(err, &ERR_INTERNAL, "the store opened without a key");
    *err = wanted;
    return fail_context(err, "the key file %s is missing", path);
}

/* Brokers that each made their own would lock each other out. */
static bool read_shared_key_file(const char *path, struct buf *out, struct err *err)
{
    if (file_exists(path))
        return unlock_read_file(path, out, err);
    err_set(err, &ERR_STORE_KEY, "the key file %s is missing", path);
    return fail_hint(err, "Give every broker the store's key, in a file of mode 0600. For a new "
                          "store, make it with `openssl rand -hex 32`.");
}

static bool read_key(const struct paths *paths, const struct config *config, int passphrase_fd,
                     bool is_new, struct buf *out, struct err *err)
{
    if (config->store.method == UNLOCK_PASSPHRASE)
        return read_passphrase(config, passphrase_fd, is_new, out, err);
    if (passphrase_fd >= 0)
        return fail(err, &ERR_INVALID, "a passphrase was given, but %s does not ask for one",
                    paths->config_file);
    if (config->store.method == UNLOCK_COMMAND)
        return read_from_command(paths, config, out, err);
    if (config->store.url)
        return read_shared_key_file(config->store.key_file, out, err);
    return read_key_file(paths, config->store.key_file, is_new, out, err);
}

bool unlock_read_key(const struct paths *paths, const struct config *config, int passphrase_fd,
                     struct buf *out, struct err *err)
{
    return read_key(paths, config, passphrase_fd, false, out, err);
}

/* The configuration is read again too, since a rotation can change the method. */
static bool read_rotated_key(void *context, enum unlock_method *method, struct buf *out,
                             struct err *err)
{
    const struct keeper *keeper = context;
    OWNED(config_free) struct config config = { 0 };

    if (!config_load(keeper->paths, &config, err))
        return false;
    if (config_asks_passphrase(&config))
        return fail(err, &ERR_STORE_KEY, "its passphrase can be typed only at the start");
    *method = config.store.method;
    return unlock_read_key(keeper->paths, &config, -1, out, err);
}

/* Fails where a new store would silently stand in for one that has moved, or has yet to. */
static bool find_store(const struct paths *paths, const char *location, bool *exists,
                       struct err *err)
{
    bool has_unused_file = store_is_url(location) && store_exists(paths->store_file);

    if (!store_probe(location, exists, err))
        return false;
    if (*exists && has_unused_file)
        log_line(LOG_WARNING, "%s is not in use, since store.url is set", paths->store_file);
    if (*exists)
        return true;
    if (!has_unused_file)
        return store_check_not_migrated(paths->store_file, err);
    err_set(err, &ERR_INVALID, "the database of store.url is empty, and there is a store in %s",
            paths->store_file);
    return fail_hint(err, "Move it across with 'locum store migrate'. To start afresh instead, "
                          "move that file away.");
}

/* Another broker may be just ahead. */
static bool create(const char *location, const struct unlock *unlock,
                   const struct store_actor *actor, struct err *err)
{
    return store_create(location, unlock, actor, err) ||
           (store_is_url(location) && err->kind == &ERR_CONFLICT);
}

bool unlock_store(struct keeper *keeper, const struct paths *paths, const struct config *config,
                  int passphrase_fd, const struct store_actor *actor, struct store **out,
                  struct err *err)
{
    OWNED(buf_free) struct buf key = BUF(UNLOCK_KEY_LIMIT);
    const char *location = config->store.url ? config->store.url : paths->store_file;
    bool exists = false;

    if (!find_store(paths, location, &exists, err) ||
        !read_key(paths, config, passphrase_fd, !exists, &key, err))
        return false;
    const struct unlock unlock = { config->store.method, buf_slice(&key) };
    if ((exists || create(location, &unlock, actor, err)) &&
        store_open(location, &unlock, out, err)) {
        keeper->paths = paths;
        store_set_home(*out, &(struct store_home){ paths->store_file, read_rotated_key, keeper });
        return true;
    }
    if (err->kind == &ERR_STORE_KEY && unlock.method == UNLOCK_KEY_FILE)
        err_add_context(err, "%s", config->store.key_file);
    return false;
}

/* Older backups still need the key that is being replaced. */
static bool keep_previous(struct rotation *rotation, struct err *err)
{
    OWNED(buf_free) struct buf old = BUF(UNLOCK_KEY_LIMIT);
    char *path = rotation->previous_file;
    unsigned number = 0;

    if (!file_read(rotation->file, &old, err))
        return err->kind == &ERR_NOT_FOUND;
    do {
        int len = snprintf(path, PATH_MAX, "%s.old.%u", rotation->file, ++number);

        if (len < 0 || len >= PATH_MAX || number == UINT16_MAX)
            return fail(err, &ERR_INVALID, "cannot name a copy of %s", rotation->file);
    } while (file_exists(path));
    return file_write(path, buf_slice(&old), 0600, err);
}

static bool save_key(void *context, struct err *err)
{
    struct new_key *key = context;

    return keep_previous(key->rotation, err) &&
           write_key_file(key->rotation->file, buf_slice(&key->text), err);
}

/* No broker writes a shared store's passphrase file, so each must hold it already. */
static bool check_passphrase_file(const char *path, struct slice passphrase, struct err *err)
{
    OWNED(buf_free) struct buf kept = BUF(UNLOCK_KEY_LIMIT);

    if (!unlock_read_file(path, &kept, err))
        return false;
    if (slice_equal(buf_slice(&kept), passphrase))
        return true;
    err_set(err, &ERR_STORE_KEY, "the new passphrase is not the one in %s", path);
    return fail_hint(err, "Put it in every broker's passphrase file first.");
}

static bool choose_key(const struct paths *paths, const struct config *config, bool is_shared,
                       const char *passphrase, struct buf *out, struct err *err)
{
    if (config->store.method != UNLOCK_PASSPHRASE && passphrase) {
        err_set(err, &ERR_INVALID, "%s does not ask for a passphrase", paths->config_file);
        return fail_hint(err, "To change to one, first set \"store\": {\"passphrase\": true}.");
    }
    if (config->store.method == UNLOCK_KEY_FILE)
        return is_shared ? read_shared_key_file(config->store.key_file, out, err)
                         : generate_key(out, err);
    if (config->store.method == UNLOCK_COMMAND)
        return read_from_command(paths, config, out, err);

    if (!passphrase)
        return fail(err, &ERR_INVALID, "'passphrase' must give the store's new passphrase");
    if (strlen(passphrase) > PASSPHRASE_MAX_LEN)
        return fail(err, &ERR_INVALID, "the passphrase is over %d bytes", PASSPHRASE_MAX_LEN);
    if (!normalise(slice_of(passphrase), out, err))
        return false;
    for (size_t i = 0; i < out->len; i++) {
        if (out->ptr[i] < ' ')
            return fail(err, &ERR_INVALID, "a passphrase must be one line that can be typed");
    }
    return !is_shared || !config->store.passphrase_file ||
           check_passphrase_file(config->store.passphrase_file, buf_slice(out), err);
}

static bool rotate(const struct config *config, struct store *store, struct new_key *key,
                   const struct store_actor *actor, struct err *err)
{
    const struct unlock next = { config->store.method, buf_slice(&key->text) };
    const char *file =
        next.method == UNLOCK_KEY_FILE ? config->store.key_file : config->store.passphrase_file;
    struct rotation *out = key->rotation;

    out->method = next.method;
    /* Through a symbolic link, so that a key kept on another disk stays there. */
    if (file && !realpath(file, out->file) && !slice_to_string(slice_of(file), out->file, PATH_MAX))
        return fail(err, &ERR_INVALID, "the key file's path is too long");
    out->key_changed = !store_uses_key(store, &next);
    return store_rotate_key(store, &next, file && !store_is_shared(store) ? save_key : NULL, key,
                            actor, err);
}

bool unlock_rotate(struct keeper *keeper, const struct paths *paths, struct store *store,
                   const char *passphrase, const struct store_actor *actor, struct rotation *out,
                   struct err *err)
{
    OWNED(config_free) struct config config = { 0 };
    struct new_key key = { BUF(UNLOCK_KEY_LIMIT), out };

    *out = (struct rotation){ 0 };
    pthread_mutex_lock(&keeper->mutex);
    bool ok = config_load(paths, &config, err) &&
              choose_key(paths, &config, store_is_shared(store), passphrase, &key.text, err) &&
              rotate(&config, store, &key, actor, err);
    pthread_mutex_unlock(&keeper->mutex);
    buf_free(&key.text);
    return ok;
}
