#include "injector/supervised.h"

#include <unistd.h>

#include "common/clock.h"
#include "injector/resolver.h"

#define HELLO_TIMEOUT_MS (10 * SECOND_MS)

/* A byte at a time, since the pipe stays open. */
static bool read_key(struct link_target *target, struct err *err)
{
    OWNED(buf_free) struct buf key = BUF(LINK_KEY_MAX_LEN);

    for (uint8_t byte = 0; buf_ok(&key) && read(STDIN_FILENO, &byte, 1) == 1;) {
        if (byte == '\n')
            return link_target_set_key(target, buf_slice(&key), err);
        buf_add_byte(&key, byte);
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
    injector->broker_fd = STDIN_FILENO;

    bool ok = resolver_start(&injector->resolver_lacks, err) && read_key(&injector->target, err) &&
              fetch_settings(injector, err) && injector_prepare(injector, err) &&
              injector_confine(injector, err) && injector_start(injector, err);
    if (ok)
        injector_serve(injector);
    injector_stop(injector);
    link_target_forget_key(&injector->target);
    settings_free(&injector->services.settings);
    return ok;
}
