/* common/ca.h: what brokers and injectors agree on about the root CA. */
#pragma once

/* Among a lease's changes: the root may be another, so get a new intermediate. */
#define CA_CHANGE_ID "ca"
