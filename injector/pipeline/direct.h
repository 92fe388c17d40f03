/* injector/pipeline/direct.h: a sandboxed client that ignores the proxy variables, and believes
 * that it has reached the host itself. */
#pragma once
#include "injector/limits/visitor.h"

/* Takes the visitor's connection. The port is the one that the client dialled. The
 * host is the TLS server name or each request's Host, and failing those the address dialled. */
void direct_open(struct visitor *visitor);
