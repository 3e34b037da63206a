/* Where the check sends a packet. Each zone has its own queues. */
#ifndef FILTER_CORE_QUEUE_H
#define FILTER_CORE_QUEUE_H

#include <assayer/limits.h>

/* In order of priority. A policy's classes are the numbers before these. */
enum queue {
    QUEUE_LEGACY = AS_MAX_CLASSES,
    QUEUE_VERIFIER,   /* to the site's verifiers and CA, without which nobody gets a token */
    QUEUE_NEIGHBOURS, /* IPv6 neighbour discovery, without which the link goes dark */
    QUEUE_COUNT,

    QUEUE_PASS = QUEUE_COUNT, /* forwarded at once */
    QUEUE_DROP,
};

#endif
