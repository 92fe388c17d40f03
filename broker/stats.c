#include "broker/stats.h"

struct broker_stats broker_stats;
