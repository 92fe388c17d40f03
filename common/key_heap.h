/* common/key_heap.h: keeping OpenSSL's private keys out of swap. Needs libcrypto. */
#pragma once
#include "common/base.h"

/* Before the first key and the first thread. The heap takes half of the limit on locked memory,
 * within these two powers of two. It bounds all the private keys that are alive at once, those of
 * TLS handshakes too. Only the pages in use take memory. If it cannot be locked, it still works,
 * and common/safeguards.h is told. */
void key_heap_start(size_t least, size_t most);
