/* broker/condvar.h: a mutex, and waiting under it for a change or a deadline. */
#pragma once
#include <pthread.h>

#include "common/base.h"

struct condvar {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

#define CONDVAR_INIT ((struct condvar){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER })

void condvar_lock(struct condvar *condvar);
void condvar_unlock(struct condvar *condvar);
void condvar_wake_all(struct condvar *condvar);

/* Waits for a change, or for a while. False once deadline_ms, on the steady clock, has passed. */
bool condvar_wait(struct condvar *condvar, int64_t deadline_ms);
