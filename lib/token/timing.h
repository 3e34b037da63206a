/* When an agent asks a verifier again. Each wait is scattered, so that a crowd does not come back
 * at once. The verifier's benchmark goes by this too. */
#ifndef LIB_TOKEN_TIMING_H
#define LIB_TOKEN_TIMING_H

#include "lib/crypto/hash.h"

enum {
    DATAGRAM_SENDS = 4,
    FIRST_RESEND_MS = 400,
    FIRST_RETRY_MS = 500, /* after a whole attempt; it doubles */
    LAST_RETRY_MS = 60000,
    LATE_DEVIATIONS = 4, /* past the median, for a self-checksum */
};

/* From a half to three quarters. */
static inline uint64_t jittered(uint64_t ms)
{
    uint32_t chance;
    random_fill(&chance, sizeof chance);
    return ms / 2 + chance % (ms / 4 + 1);
}

/* How long to wait for the answer to a datagram that has been sent so often before. */
static inline uint64_t resend_wait_ms(unsigned earlier)
{
    return jittered((uint64_t)FIRST_RESEND_MS << earlier);
}

#endif
