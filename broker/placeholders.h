/* broker/placeholders.h: masking placeholders in the shapes that admins have chosen.
 * Such a shape may have no prefix and look like any hash, so unlike broker/redact.h this masks
 * only strings that the store knows. */
#pragma once
#include "store/store.h"

/* Overwrites all but the prefix of each with '*'. Any byte may cost a look-up: keep text short. */
MUST_USE bool placeholders_mask(struct store *store, char *text, struct err *err);
/* The same, inside any transaction. */
MUST_USE bool placeholders_mask_in(struct store_txn *txn, char *text, struct err *err);
