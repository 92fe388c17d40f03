#include "store/stats.h"

struct store_stats store_stats;
