/* injector/pipeline/exchange.h: one request, from its head to its record.
 *
 *   exchange.c   life cycle, deadlines and the ways to end
 *   buffering.c  reading a body whole, for a field slot or a rule's condition
 *   canary.c     looking for decoys in all that the agent sends
 *   identify.c   step 2: whose request it is
 *   fairness.c   counting what it holds against its token's share
 *   refresh.c    answering a request for an access token
 *   admit.c      step 3: whether it may go
 *   hold.c       waiting for a person's approval
 *   mint.c       choosing its values, and waiting for them to be minted
 *   spend.c      paying for it, under a budget or a rate
 *   connect.c    step 4: a stream to the upstream
 *   sign.c       signing it with AWS keys, last of all
 *   relay.c      steps 6 and 7: the request's way out and the response's way back
 *   upgrade.c    tunnels and WebSockets
 *   audit.c      the record, before it leaves and when it ends
 *
 * An exchange may end inside any call that is given it. It is freed only later, so a caller
 * may still read its stage before it returns. */
#pragma once
#include "injector/http/stream.h"
#include "injector/limits/visitor.h"
#include "injector/net/dial.h"
#include "injector/net/hello.h"
#include "injector/pipeline/fairness.h"
#include "injector/pipeline/grpc.h"
#include "injector/pipeline/inject.h"
#include "injector/pipeline/later_values.h"
#include "injector/pipeline/mint.h"
#include "injector/pipeline/pipeline.h"
#include "injector/scrub/filter.h"
#include "injector/scrub/websocket.h"

enum stage {
    STAGE_INSPECTING, /* ending: its body is searched for canaries, or one is reported */
    STAGE_BUFFERING,
    STAGE_WAITING, /* for a grant or the lease */
    STAGE_HELD,    /* for a person's approval */
    STAGE_MINTING, /* for the broker to get a value */
    STAGE_PAYING,  /* decided, and waiting for the broker to count it */
    STAGE_CONNECTING,
    STAGE_RELAYING,
    STAGE_OVER,
};

/* Asked of the broker for this request. */
struct lookup {
    struct slice credential;
    struct grant *grant;
};

struct exchange {
    struct pipeline *pipeline;
    struct visitor *visitor;
    struct sandbox *sandbox; /* the visitor's */
    struct holding holding;
    struct list link;
    struct task next_step; /* whichever its stage calls for */
    enum stage stage;
    int64_t began_us, active_ms;
    struct arena arena;

    struct stream *agent, *upstream;
    struct dial *dial;
    struct slice pool_key;
    struct slice leader_key; /* that, and its family */
    struct list followers;   /* the next steps of those that wait for this dial */
    bool leads, may_probe, offered_h2;

    struct target target;
    struct request_parts request; /* its head goes with the agent's stream */
    struct buf buffered_body;
    struct fields buffered_trailers;
    bool body_is_unreadable;
    unsigned formats;       /* that the conditions which apply to it read: FORMAT_BITs */
    struct push_head *push; /* for a push, of which only the start is buffered */
    size_t buffered_size;   /* that counts against its token's share */
    struct slice unsent;    /* of what was buffered */
    struct lookup lookups[PLACES_MAX_FOUND + 2];
    size_t lookup_count;
    unsigned refetch_count;

    const struct grant *grant; /* among the lookups */
    struct slice credential;   /* that gave it */
    struct grant *renewed_grant;
    struct decision decision;
    const struct fact *injected; /* the secret with the values to send, or NULL */
    struct hold *hold;           /* NULL unless it has needed approval */
    struct mint_state mint;
    struct spend spend;
    struct outgoing outgoing;
    struct signing *signing;              /* NULL unless the secret is AWS keys */
    const struct needles *const *needles; /* of the token's secrets on this host */
    size_t needles_count;
    struct later_values later_values;
    struct filter filter;
    struct tool_list *tool_list; /* after the filter */
    struct grpc_frames grpc;
    struct websocket *websocket; /* in the filter's place */

    struct agent_call *agent_call; /* for WAY_OWN */

    struct canary_watch *canary; /* NULL if it began while there were none */

    struct hello *hello; /* until a tunnel's has been read */
    bool is_direct, is_tunnel, is_grpc, was_resent;
    bool request_ended, response_began, response_ended;
    bool response_is_sized;
    uint64_t response_left;

    char request_id[ID_SIZE];
    struct record record;
    struct spool_slot *slot;
};

/* Each takes agent. connected is NULL outside a CONNECT. */
void exchange_start(struct visitor *visitor, struct stream *agent, const struct head *request,
                    const struct connected *connected);
void exchange_reject(struct visitor *visitor, struct stream *agent,
                     const struct connected *connected, const struct err *err);
/* As for a CONNECT to origin that wants no answer. agent is raw, and begins with a TLS hello. */
void exchange_start_direct(struct visitor *visitor, struct stream *agent,
                           const struct origin *origin);

/* For a stream that takes the place of the first. */
void exchange_own_agent(struct exchange *exchange, struct stream *agent);

void exchange_complete(struct exchange *exchange);
/* Answers with err; or, if the response has begun, lets the agent see it break off. */
void exchange_fail(struct exchange *exchange, const struct err *err);
void exchange_fail_for_memory(struct exchange *exchange);
/* The same, but nothing that is still queued reaches either side. */
void exchange_cut(struct exchange *exchange, const struct err *err);
/* For a CONNECT whose connection has gone on to other things. It leaves no record. */
void exchange_dismiss(struct exchange *exchange);

/* Before admit() runs again on one that was decided: drops all that came of its grant. */
void exchange_forget_decision(struct exchange *exchange);
/* That, and then admit() runs in a later task. */
void exchange_judge_again(struct exchange *exchange);

void exchange_tick(struct exchange *exchange);

/* Cuts the exchange, and is false, if the lease has run out. */
MUST_USE bool exchange_check_lease(struct exchange *exchange);

/* buffering.c */

/* Sets request.format if a credential could be in the body. */
MUST_USE bool buffering_choose_format(struct exchange *exchange, struct err *err);
/* These go on to admit() once the body is whole, or a push's pack begins; or fail the exchange. */
void buffering_start(struct exchange *exchange);
void buffering_add(struct exchange *exchange, struct slice data);
void buffering_end(struct exchange *exchange, const struct ending *ending);
/* Gives back the room of a body that has been sent, and will not be sent again. */
void buffering_release(struct exchange *exchange);
void buffering_free(struct exchange *exchange);
/* Whether there is nothing more that buffering would read. */
bool buffering_is_done(const struct exchange *exchange);
/* NULL unless it has read the commands of a push. */
const struct git_push *buffering_push(const struct exchange *exchange);
/* The request as conditions see it. The body is empty unless it was buffered. */
struct content buffering_content(const struct exchange *exchange);

/* identify.c */

enum identification {
    IDENTIFIED,
    IDENTITY_PENDING, /* next_step will run when there is an answer */
    UNIDENTIFIED,
};

/* Sets exchange.grant where there is one to record, even a dead one, and each place's grant. */
enum identification identify(struct exchange *exchange, struct places *places, struct err *err);
void identify_forget(struct exchange *exchange);

/* For what can carry new requests for as long as it is open: the token's grant as it is now, which
 * is borrowed until the next call. */
enum identification identify_again(struct exchange *exchange, const struct grant **out,
                                   struct err *err);

/* admit.c */

/* Takes the request as far as it can go now. */
void admit(struct exchange *exchange);

/* Cuts a two-way stream whose token has lapsed, and a tunnel that it no longer names. */
void admit_again(struct exchange *exchange);

/* connect.c */

/* Goes on to relay_begin or upgrade_to_tunnel, or fails the exchange. */
void connect_upstream(struct exchange *exchange);
void connect_abandon(struct exchange *exchange);
/* Closes the connections that carried those secrets. nghttp2 keeps the last head that it sent. */
void connect_forget_secrets(struct pipeline *pipeline, const struct map *ids);

/* upgrade.c */

/* Answers a CONNECT, and returns its connection in place of the agent's stream. */
struct conn *upgrade_accept_connect(struct exchange *exchange);
/* Takes conn. */
void upgrade_to_tunnel(struct exchange *exchange, struct conn *conn);
void upgrade_to_websocket(struct exchange *exchange, const struct head *response);
/* For a tunnel's first bytes. False if it cut the exchange. */
MUST_USE bool upgrade_check_hello(struct exchange *exchange, struct slice data);

/* relay.c */

/* Readies the filter, once the needles are chosen. */
void relay_prepare(struct exchange *exchange);
/* Each takes upstream. The first also sends the request on it. */
void relay_begin(struct exchange *exchange, struct stream *upstream);
void relay_own_upstream(struct exchange *exchange, struct stream *upstream);
/* Where scrubbed bytes go. context is the exchange. */
void relay_emit(void *context, struct slice bytes);
/* The agent can take more of the response. */
void relay_continue(struct exchange *exchange);
size_t relay_request_data(struct exchange *exchange, struct slice data);
void relay_request_end(struct exchange *exchange, const struct ending *ending);

/* audit.c */

/* Fills in the record from what is known. places may be NULL. False without memory. */
MUST_USE bool audit_describe(struct exchange *exchange, const struct places *places);
/* For one that is ending, if it was never described. */
void audit_describe_early(struct exchange *exchange);
MUST_USE bool audit_begin(struct exchange *exchange, struct err *err);
/* err is NULL for one that completed. */
void audit_finish(struct exchange *exchange, enum record_outcome outcome, const struct err *err);
/* Made when first asked for. */
struct slice audit_request_id(struct exchange *exchange);
