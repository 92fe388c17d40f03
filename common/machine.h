/* common/machine.h: which addresses are this machine's. */
#pragma once
#include "common/address.h"

/* Its port is not read. In doubt, it is one. */
bool machine_has_address(struct address address);
