/* injector/link/client.h: blocking calls to a broker. One thread to a client. */
#pragma once
#include "common/id.h"
#include "injector/link/brokers.h"

struct link_target {
    int channel;             /* of a broker's own injector: see common/channel.h */
    struct brokers *brokers; /* of a remote one */
    char *login;             /* the header that holds the key */
    char instance[ID_SIZE];  /* tells this process from others with the same key */
};

#define LINK_KEY_MAX_LEN 255

/* Keeps a copy, in locked memory. */
MUST_USE bool link_target_set_key(struct link_target *target, struct slice key, struct err *err);
void link_target_forget_key(struct link_target *target);

struct link_client;

/* Borrows target. Caller owns *out. */
MUST_USE bool link_client_open(const struct link_target *target, struct link_client **out,
                               struct err *err);
void link_client_close(struct link_client **client);

/* From any thread: the call in progress fails soon, as does every later one. */
void link_client_cancel(struct link_client *client);
bool link_client_is_cancelled(struct link_client *client);

/* Sleeps, unless it is cancelled. */
void link_client_pause(struct link_client *client, int64_t ms);

/* Calls go to the broker that granted the lease, and on to the others if they can safely be made
 * again. From now on this client's go to the one with that index, and to no other. */
void link_client_pin(struct link_client *client, unsigned broker);

/* route follows "/link/v1/". True only for a 200. Caller owns *answer, which after a refusal is
 * the broker's problem document, and NULL if nothing readable came. */
MUST_USE bool link_post_bytes(struct link_client *client, const char *route, struct slice body,
                              int64_t timeout_ms, json_t **answer, struct err *err);

/* The same for JSON. Takes request, which may be NULL for want of memory. */
MUST_USE bool link_post(struct link_client *client, const char *route, json_t *request,
                        int64_t timeout_ms, json_t **answer, struct err *err);
