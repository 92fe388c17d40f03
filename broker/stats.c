#include "broker/stats.h"

struct broker_stats broker_stats;

void stats_count_issuance(const struct err *refusal)
{
    if (refusal)
        counter_set_add(&broker_stats.tokens_refused, refusal->kind->code, 1);
    else
        counter_add(&broker_stats.tokens_issued, 1);
}
