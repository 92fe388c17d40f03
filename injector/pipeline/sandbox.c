#include "injector/pipeline/sandbox.h"

#include <stdio.h>
#include <stdlib.h>

struct sandbox *sandbox_make(const struct grant *grant, const char *string)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));

    if (!sandbox)
        return NULL;
    sandbox->share = share_of(grant_root_id(grant)); /* a dead token's grant holds none */
    if (!sandbox->share) {
        free(sandbox);
        return NULL;
    }
    sandbox->references = 1;
    snprintf(sandbox->id, sizeof(sandbox->id), "%s", grant->token->id);
    snprintf(sandbox->subject, sizeof(sandbox->subject), "%s", grant->token->subject);
    snprintf(sandbox->token, sizeof(sandbox->token), "%s", string);
    return sandbox;
}

struct sandbox *sandbox_keep(struct sandbox *sandbox)
{
    if (sandbox)
        sandbox->references++;
    return sandbox;
}

void sandbox_release(struct sandbox **sandbox)
{
    if (*sandbox && --(*sandbox)->references == 0) {
        share_release(&(*sandbox)->share);
        explicit_bzero(*sandbox, sizeof(**sandbox));
        free(*sandbox);
    }
    *sandbox = NULL;
}

bool sandbox_owns(const struct sandbox *sandbox, const struct fact *token)
{
    return strcmp(token->sandbox_id, sandbox ? sandbox->id : "") == 0;
}
