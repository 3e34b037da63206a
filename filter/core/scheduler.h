/* Shapes each zone to its rate, and decides who waits. The legacy, verifier and neighbour queues
 * are first served up to their shares; after that the order is strict priority. */
#ifndef FILTER_CORE_SCHEDULER_H
#define FILTER_CORE_SCHEDULER_H

#include "filter/core/rules.h"

/* The caller keeps one of these with each packet, so the scheduler allocates nothing. */
struct parcel {
    struct parcel *next;
    uint64_t arrived_ns;
    uint32_t size;
    uint16_t zone;
    uint8_t queue; /* below QUEUE_COUNT */
    bool expired;  /* set on release: it waited past the zone's delay, and must be dropped */
};

enum admission {
    ADMIT_SEND, /* nothing waits and the rate allows it: send it now */
    ADMIT_HELD, /* it comes back from scheduler_release() */
    ADMIT_FULL, /* drop it */
};

struct scheduler;

/* `capacity` is the most parcels that it may hold in all. */
struct scheduler *scheduler_new(const struct rules *rules, uint32_t capacity);
void scheduler_free(struct scheduler *scheduler);

/* `now_ns` is any clock that never steps back. */
enum admission scheduler_offer(struct scheduler *scheduler, struct parcel *parcel, uint64_t now_ns);

/* Hands back at most `limit` parcels that are due or expired, and returns how many. */
size_t scheduler_release(struct scheduler *scheduler, uint64_t now_ns, struct parcel **parcels,
                         size_t limit);

#endif
