/* Where a filter's check sends a packet. Each zone has its own queues. */
#ifndef ASSAYER_QUEUE_H
#define ASSAYER_QUEUE_H

#include <assayer/bytes.h>
#include <assayer/limits.h>

/* A policy's classes are the numbers before these. */
enum queue {
    QUEUE_LEGACY = AS_MAX_CLASSES,
    QUEUE_VERIFIER,   /* to the site's verifiers and CA, without which nobody gets a token */
    QUEUE_NEIGHBOURS, /* IPv6 neighbour discovery, without which the link goes dark */
    QUEUE_DELAYED,    /* held back on purpose, to slow a worm */
    QUEUE_REQUESTS,   /* for capabilities */
    QUEUE_GRANTED,    /* with one; served after the classes, and before the legacy queue */
    QUEUE_COUNT,

    QUEUE_PASS = QUEUE_COUNT, /* forwarded at once */
    QUEUE_DROP,
};

/* From QUEUE_LEGACY to QUEUE_DROP. */
AS_INLINE const char *as_queue_name(enum queue queue)
{
    static const char *const names[] = {[QUEUE_LEGACY] = "legacy",
                                        [QUEUE_VERIFIER] = "verifier",
                                        [QUEUE_NEIGHBOURS] = "neighbours",
                                        [QUEUE_DELAYED] = "delayed",
                                        [QUEUE_REQUESTS] = "requests",
                                        [QUEUE_GRANTED] = "granted",
                                        [QUEUE_PASS] = "pass",
                                        [QUEUE_DROP] = "drop"};
    return names[queue];
}

#endif
