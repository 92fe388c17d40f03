/* broker/local_actor.h: how the audit names the user that this process runs as. */
#pragma once

#define LOCAL_ACTOR_SIZE 80

/* No identity can have the name. Call before starting threads. */
void local_actor_name(char out[LOCAL_ACTOR_SIZE]);
