/* broker/console/sessions.h: signing in to the console, by a one-time link or with a key. */
#pragma once
#include "broker/api/call.h"

api_handler console_link, session_open, sessions_list, session_close;

/* Ends the identity's sessions and unused links, each with an event. */
MUST_USE bool sessions_end_of(struct call *call, struct store_txn *txn, const char *identity_id,
                              struct err *err);
