#include "broker/local_port.h"

#include <limits.h>
#include <stdio.h>

#include "common/file.h"
#include "common/log.h"
#include "common/port.h"

/* 0 if there is none. */
static uint16_t read_last_port(const char *file)
{
    OWNED(buf_free) struct buf text = BUF(64);
    uint64_t port = 0;
    struct err err;

    if (!file_read(file, &text, &err) ||
        !slice_to_u64(slice_trim(buf_slice(&text)), UINT16_MAX, &port))
        return 0;
    return (uint16_t)port;
}

bool local_port_claim(const struct paths *paths, int64_t patience_ms, struct address *address,
                      int *out, struct err *err)
{
    char file[PATH_MAX], text[sizeof("65535")];

    if (snprintf(file, sizeof(file), "%s/local-port", paths->state_dir) >= (int)sizeof(file))
        return fail(err, &ERR_INVALID, "the path of %s is too long", paths->state_dir);
    if (!address_parse(S("127.0.0.1:0"), address, err))
        return false;

    address->port = read_last_port(file);
    if (address->port != 0) {
        if (claim_port(address, patience_ms, out, err))
            return true;
        log_line(LOG_WARNING, "%s; runs with --no-sandbox must be started again", err->message);
        address->port = 0;
    }
    if (!claim_port(address, 0, out, err))
        return false;
    snprintf(text, sizeof(text), "%u", address->port);
    return file_write(file, slice_of(text), 0600, err);
}
