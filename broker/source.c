#include "broker/source.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/aws_keys.h"
#include "broker/definition.h"
#include "broker/document.h"
#include "broker/master_values.h"
#include "common/capture.h"
#include "common/clock.h"
#include "common/encoding.h"
#include "common/file.h"
#include "common/minting.h"
#include "common/textfile.h"

#define OUTPUT_MAX_LEN (64 * KIB)

static bool read_file(const char *path, struct buf *out, struct err *err)
{
    /* Opening a pipe would wait for its writer, with no limit. */
    OWNED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(err, "cannot read %s", path);
    if (S_ISREG(status.st_mode))
        return fd_read_all(fd, path, out, err);
    err_set(err, &ERR_INVALID, "%s is not a regular file", path);
    return fail_hint(err, "To read a pipe, give the source the command [\"cat\", PATH].");
}

static bool find_program(const struct source *source, char out[PATH_MAX], struct err *err)
{
    const char *name = source->command[0];
    struct stat status;

    if (strchr(name, '/'))
        return slice_to_string(slice_of(name), out, PATH_MAX) ||
               fail(err, &ERR_INVALID, "the program's path is too long");
    for (struct slice rest = slice_of(source->search_path); rest.len > 0;) {
        struct slice folder = slice_take_until(&rest, ':');

        if (snprintf(out, PATH_MAX, "%.*s/%s", SLICE_ARG(folder), name) < PATH_MAX &&
            stat(out, &status) == 0 && S_ISREG(status.st_mode) && access(out, X_OK) == 0)
            return true;
    }
    err_set(err, &ERR_INVALID, "there is no program '%s' in %s", name, source->search_path);
    return fail_hint(err, "Give its full path, as a word of its own, or set command_env.PATH.");
}

static char *join_variable(const char *name, const char *value, struct arena *arena)
{
    size_t size = strlen(name) + strlen(value) + 2;
    char *text = arena_alloc(arena, size, 1);

    if (text)
        snprintf(text, size, "%s=%s", name, value);
    return text;
}

/* The daemon's variables, under the source's own. NULL without memory. */
static char **make_environment(const struct source *source, struct arena *arena)
{
    size_t inherited = 0, count = 0;
    const char *name = NULL;
    json_t *value = NULL;

    while (environ[inherited])
        inherited++;

    char **env =
        arena_alloc(arena, inherited + json_object_size(source->command_env) + 2, sizeof(*env));
    if (!env || !(env[count++] = join_variable("PATH", source->search_path, arena)))
        return NULL;
    json_object_foreach (source->command_env, name, value) {
        if (strcmp(name, "PATH") != 0 &&
            !(env[count++] = join_variable(name, json_string_value(value), arena)))
            return NULL;
    }
    for (size_t i = 0; i < inherited; i++) {
        if (!slice_starts(slice_of(environ[i]), S("PATH=")) &&
            !json_object_getn(source->command_env, environ[i], strcspn(environ[i], "=")))
            env[count++] = environ[i];
    }
    return env;
}

static bool run_command(const struct source *source, const atomic_bool *cancelled, struct buf *out,
                        struct err *err)
{
    OWNED(arena_free) struct arena arena = { 0 };
    char program[PATH_MAX];
    /* Its standard error may hold the value, so it goes to no log. */
    const struct spawn spawn = { .program = program,
                                 .argv = source->command,
                                 .env = make_environment(source, &arena),
                                 .folder = source->folder,
                                 .input = -1,
                                 .quiet = true,
                                 .own_group = true };

    if (!spawn.env)
        return fail_memory(err);
    if (!find_program(source, program, err))
        return false;
    return capture_output_unless(cancelled, spawn, source->timeout_ms, out, err) ||
           fail_hint(err, "Run the source's command in the folder of config.json to see why. "
                          "Locum gives it no terminal, and keeps none of its messages.");
}

static bool pick_fields(const struct source *source, const json_t *document, json_t *picked,
                        struct err *err)
{
    const char *name = NULL;
    json_t *path = NULL;

    json_object_foreach (source->fields, name, path) {
        const json_t *member = document;

        for (struct slice rest = json_slice(path); rest.len > 0;) {
            struct slice key = slice_take_until(&rest, '.');

            member = json_object_getn(member, (const char *)key.ptr, key.len);
        }
        /* Whether it may be missing is for the secret to say. */
        if (!member || json_is_null(member))
            continue;
        if (!json_is_string(member))
            return fail(err, &ERR_INVALID, "the field '%s' is not a string",
                        json_string_value(path));
        if (!document_set(picked, name, json_deep_copy(member), err))
            return false;
    }
    return json_object_size(picked) > 0 ||
           fail(err, &ERR_INVALID, "the JSON has none of the source's 'fields'");
}

/* The `value` that adding the secret through the API would take. */
static bool read_value(const struct source *source, const struct secret *secret, struct slice text,
                       json_t **out, struct err *err)
{
    OWNED(json_release) json_t *document = NULL;

    if (source->first_line)
        text = slice_head(text, slice_find(text, '\n') + 1);
    if (text_without_line_end(text).len == 0)
        return fail(err, &ERR_INVALID, "the value is empty");
    if (!utf8_is_valid(text) || slice_has(text, 0))
        return fail(err, &ERR_INVALID, "the value is not text in UTF-8 or UTF-16");
    /* A kind that names its own parts also knows the forms that they come in. */
    if (!source->fields && (secret->part_count == 1 || kind_of(secret->kind)->parts)) {
        *out = json_stringn((const char *)text.ptr, text.len);
        return *out || fail_memory(err);
    }
    if (!json_parse(text, &document, err))
        return fail_context(err, "the value must be JSON");
    *out = source->fields ? json_object() : json_incref(document);
    return !source->fields || pick_fields(source, document, *out, err);
}

/* The key may be replaced at any time, so its id travels with it and not in the definition. */
static bool add_google_key_id(const struct secret *secret, const json_t *value, json_t *values,
                              struct err *err)
{
    OWNED(json_release) json_t *of_file = json_object();

    if (!master_values_google_settings(value, NULL, of_file, err))
        return false;
    if (document_has(of_file, "client_email") &&
        !json_equal(json_object_get(of_file, "client_email"),
                    json_object_get(secret->mint, "client_email")))
        return fail(err, &ERR_INVALID, "the key is not that of mint.client_email");
    return !document_string(of_file, "private_key_id") ||
           document_copy(values, of_file, KEYS("private_key_id"), err);
}

static bool read_values(const struct source *source, const struct secret *secret,
                        struct slice bytes, json_t **values, int64_t *expires_at_ms,
                        struct err *err)
{
    OWNED(buf_free) struct buf text = BUF(2 * OUTPUT_MAX_LEN);
    OWNED(json_release) json_t *value = NULL;
    OWNED(json_release) json_t *request = json_object();

    if (text_decode(bytes, &text, err) &&
        read_value(source, secret, buf_slice(&text), &value, err) &&
        document_set(request, "value", json_incref(value), err) &&
        definition_values(request, secret, values, err) &&
        (secret->kind != KIND_AWS || aws_keys_expiry(json_slice(value), expires_at_ms, err)) &&
        (secret->kind != KIND_GOOGLE || add_google_key_id(secret, value, *values, err)))
        return true;
    return fail_hint(err, "Check what the source gives. Its 'first_line' or 'fields' can pick the "
                          "value out of more.");
}

json_t *source_comparable(const struct secret *secret)
{
    json_t *definition = secret_to_json(secret, RULE_AS_TEXT);

    json_object_del(definition, "id");
    json_object_del(definition, "version");
    return definition;
}

static bool fail_differing(struct err *err)
{
    return fail_hint(err, "Give every broker the same sources in config.json, and restart those "
                          "that differed.");
}

/* A row from an older copy of the store is authentic, and may name hosts that are long gone. */
static bool check_declared(const struct config *config, const struct source *source,
                           const struct secret *secret, struct err *err)
{
    OWNED(json_release) json_t *stored = source_comparable(secret);

    if (!stored)
        return fail_memory(err);
    if (!source) {
        err_set(err, &ERR_INVALID, "it is no longer among the sources in config.json");
        if (config->store.url)
            return fail_differing(err);
        return fail_hint(err, "Put it back and run 'locum stop', or run 'locum secret remove %s'.",
                         secret->name);
    }
    if (json_equal(stored, source->declared))
        return true;
    err_set(err, &ERR_INVALID, "the store's definition is not the one in config.json");
    if (config->store.url)
        return fail_differing(err);
    return fail_hint(err, "Run 'locum stop'. The next start corrects it.");
}

static bool limit_by_ttl(const struct source *source, int64_t *expires_at_ms, struct err *err)
{
    int64_t now_ms = clock_wall_ms();

    if (*expires_at_ms <= now_ms) {
        err_set(err, &ERR_INVALID, "the keys that its source gives have expired");
        return fail_hint(err,
                         "Renew them, as with 'aws sso login', or check this machine's clock.");
    }
    if (*expires_at_ms > now_ms + source->ttl_ms)
        *expires_at_ms = now_ms + source->ttl_ms;
    return true;
}

bool source_read(const struct config *config, const struct secret *secret,
                 const atomic_bool *cancelled, json_t **values, int64_t *expires_at_ms,
                 struct err *err)
{
    const struct source *source = sources_find(&config->sources, secret->name);
    OWNED(buf_free) struct buf bytes = BUF(OUTPUT_MAX_LEN);

    *values = NULL;
    *expires_at_ms = INT64_MAX;
    if (check_declared(config, source, secret, err) &&
        (source->file ? read_file(source->file, &bytes, err)
                      : run_command(source, cancelled, &bytes, err)) &&
        read_values(source, secret, buf_slice(&bytes), values, expires_at_ms, err) &&
        limit_by_ttl(source, expires_at_ms, err))
        return true;
    err->kind = &ERR_SOURCE_FAILED;
    return false;
}
