/* clients/run/session.h: a run as the broker knows it: its token, from its start to its end. */
#pragma once
#include "clients/run/bundle.h"
#include "clients/run/options.h"
#include "clients/run/renewal.h"
#include "clients/run/tether.h"
#include "clients/view/view.h"
#include "common/run_lock.h"

struct session {
    const struct api *api;
    const struct run_options *options;
    const char *run_socket; /* NULL: no injector here is told of the run */
    struct held_signals signals;
    struct bundle bundle;
    json_t *token; /* the broker's answer; NULL until it has started */
    struct run_lock lock;
    struct tether tether;
    struct renewal renewal;
};

/* Holds the signals, makes the bundle and starts the run. session has its first two members.
 * folder and revision may be NULL. Call session_free whatever the result. */
MUST_USE bool session_start(struct session *session, const char *folder, const char *revision,
                            struct err *err);

/* As tether_open. With no run_socket it does nothing. */
MUST_USE bool session_tether(struct session *session, const struct handover_sockets *sockets,
                             struct err *err);

/* Whether a signal came before the command could start. If so it sets *exit_status. */
bool session_interrupted(const struct session *session, int *exit_status);

/* Starts the threads that keep the token and the tether alive. */
void session_keep_alive(struct session *session);

/* Ends the run and prints its summary; trouble is reported, since the exit status is decided.
 * outcome is NULL if the command did not run. changes may be NULL. */
void session_end(struct session *session, const struct sandbox_outcome *outcome,
                 const struct view_changes *changes);

void session_free(struct session *session);
