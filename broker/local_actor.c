#include "broker/local_actor.h"

#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

void local_actor_name(char out[LOCAL_ACTOR_SIZE])
{
    const struct passwd *user = getpwuid(geteuid());

    if (user)
        snprintf(out, LOCAL_ACTOR_SIZE, "local:%s", user->pw_name);
    else
        snprintf(out, LOCAL_ACTOR_SIZE, "local:%u", geteuid());
}
