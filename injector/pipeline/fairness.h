/* injector/pipeline/fairness.h: counting what a request holds against its token's share. */
#pragma once
#include "injector/limits/share.h"

struct exchange;
struct err;

struct holding {
    struct share *share; /* NULL until it is counted: its bodies then lie in the strangers' room */
    size_t body_bytes;
    size_t unpaid_work; /* steps of its decisions */
    uint64_t delivered_at_tick;
    unsigned unread_ticks;
};

/* Counts the request and its connection, once its token is known. Safe to repeat. */
MUST_USE bool fairness_admit(struct exchange *exchange, struct share *share, struct err *err);

/* For one that must be read before its token is known: counts it against its connection's. */
MUST_USE bool fairness_admit_early(struct exchange *exchange, struct err *err);

/* For memory that holds some of a body. Taking it may end other exchanges that show no token. */
MUST_USE bool fairness_take_room(struct exchange *exchange, size_t len, struct err *err);
void fairness_give_room(struct exchange *exchange, size_t len);

/* For a CONNECT that is to be intercepted, which may take a new certificate. */
MUST_USE bool fairness_may_pose(struct exchange *exchange, struct err *err);

/* False while its token's costly decisions have taken more than their share of the thread. */
MUST_USE bool fairness_may_decide(const struct exchange *exchange, struct err *err);
void fairness_pay_for_work(struct exchange *exchange);

/* Cuts a response that lies unread, if its token has too many such. */
void fairness_tick(struct exchange *exchange);

/* Whether its token may have a record of what is left of the spool. */
MUST_USE bool fairness_may_spool(struct exchange *exchange);
/* The same for a refusal, which can be provoked at no cost. One that may not is counted. */
MUST_USE bool fairness_may_record_refusal(struct exchange *exchange);

/* After all of its room has been given back. */
void fairness_release(struct exchange *exchange);

/* For when link_call_start_for gives nothing. */
void describe_too_many_calls(struct err *err);
