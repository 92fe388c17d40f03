/* injector/joined.h: a remote injector, which joins the brokers that its configuration names. */
#pragma once
#include "common/config.h"
#include "injector/injector.h"

/* Returns once it has stopped. */
MUST_USE bool joined_run(struct injector *injector, const struct paths *paths,
                         struct config *config, struct err *err);
