#include "common/key_heap.h"

#include <openssl/crypto.h>
#include <sys/resource.h>

#include "common/instrumented.h"
#include "common/safeguards.h"

#define SMALLEST_KEY_SIZE 32

void key_heap_start(size_t least, size_t most)
{
    struct rlimit limit = { 0 };
    size_t size = most;

    getrlimit(RLIMIT_MEMLOCK, &limit);
    while (size > least && size > limit.rlim_cur / 2)
        size /= 2;
    /* It is 2 for a heap that works but is not locked. */
    if (!IS_INSTRUMENTED && CRYPTO_secure_malloc_init(size, SMALLEST_KEY_SIZE) != 1)
        safeguard_note_lack(SAFEGUARD_LOCKED_MEMORY, "OpenSSL's heap for keys");
}
