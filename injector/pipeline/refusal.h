/* injector/pipeline/refusal.h: Locum's own answers, in a form that the client will show. */
#pragma once
#include "common/json.h"
#include "injector/http/stream.h"

struct exchange;

/* Answers the agent, and returns the status. It may take the agent's stream, to finish later. */
unsigned refusal_send(struct exchange *exchange, const struct err *err);

/* Ends a gRPC response that has begun. */
void refusal_send_as_trailers(struct stream *agent, const struct err *err, struct slice request_id);

/* kind is a 401, or whatever else a grant was refused with. */
void describe_token_refusal(const struct err_kind *kind, struct err *err);
void describe_no_broker(struct err *err);
/* For a call that the broker failed. code is its problem's, or empty. */
void describe_broker_failure(struct slice code, struct err *err);

/* In the words of the broker's problem document. */
void describe_brokers_refusal(const struct err_kind *kind, const json_t *problem, struct err *err);
