/* injector/confine/confine.h: giving up, for good, all that a process has no more need of.
 * See docs/confinement.md. */
#pragma once
#include "common/err.h"

enum confined_role {
    CONFINED_INJECTOR,
    CONFINED_RESOLVER,
};

/* What the system will not give is noted in common/safeguards.h. Fails only if a second thread has
 * been started, since Landlock binds just the caller and the threads that it starts later.
 * An instrumented build is left free. */
MUST_USE bool confine(enum confined_role role, struct err *err);

/* Its two halves, in this order. They work in every build. */
MUST_USE bool confine_files(enum confined_role role, struct err *err);
MUST_USE bool confine_calls(enum confined_role role, struct err *err);
