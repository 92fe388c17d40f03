/* Stands in for the broker and the link to it, with one token. Every call is answered at once. */
#pragma once
#include "injector/pipeline/pipeline.h"

#define TOKEN "lcm_TokenTokenTokenTokenTokenToken00"
#define API_PLACEHOLDER "lcp_apiapiapiapiapiapiapiapiapiapi00"
#define BOT_PLACEHOLDER "lcp_botbotbotbotbotbotbotbotbotbot00"
#define CANARY "ghp_canarycanarycanarycanarycanary000000"

/* After values_choose. Gives the pipeline its first news. */
void broker_greet(struct pipeline *pipeline);

void broker_revoke(struct pipeline *pipeline);
void broker_toggle_lease(void);
