/* injector/supervised.h: a broker's own injector, which it starts as docs/link.md describes. */
#pragma once
#include "injector/injector.h"

/* injector has what the arguments gave. Returns once it has stopped. */
MUST_USE bool supervised_run(struct injector *injector, struct err *err);
