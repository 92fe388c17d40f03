#include "injector/supervised.h"

#include <unistd.h>

#include "common/clock.h"

#define HELLO_TIMEOUT_MS (10 * SECOND_MS)
#define KEY_SIZE 256

/* A byte at a time, since the pipe stays open. */
static bool read_key(char key[KEY_SIZE], struct err *err)
{
    for (size_t len = 0; len < KEY_SIZE && read(STDIN_FILENO, &key[len], 1) == 1; len++) {
        if (key[len] == '\n') {
            key[len] = '\0';
            return true;
        }
    }
    return fail(err, &ERR_INVALID, "the link's key did not come on standard input");
}

static bool fetch_settings(struct injector *injector, struct err *err)
{
    OWNED(link_client_close) struct link_client *client = NULL;
    OWNED(json_release) json_t *hello = NULL;
    struct settings *settings = &injector->services.settings;

    if (!link_client_open(&injector->target, &client, err) ||
        !link_post(client, "hello", json_object(), HELLO_TIMEOUT_MS, &hello, err) ||
        !settings_parse(hello, settings, err))
        return false;
    log_init(INJECTOR_PROGRAM, settings->log_level);
    return true;
}

bool supervised_run(struct injector *injector, struct err *err)
{
    static char key[KEY_SIZE];

    injector->target.key = key;
    injector->broker_fd = STDIN_FILENO;

    bool ok = read_key(key, err) && fetch_settings(injector, err) && injector_start(injector, err);
    if (ok)
        injector_serve(injector);
    injector_stop(injector);
    settings_free(&injector->services.settings);
    return ok;
}
