/* The packet loop. From the outside port a frame is checked, then dropped, queued or sent inside.
 * From the inside port it goes straight out. */
#ifndef FILTER_BOX_WORKER_H
#define FILTER_BOX_WORKER_H

#include <stdatomic.h>

#include "filter/box/ports.h"
#include "filter/core/check.h"

/* The worker alone writes these. Another thread may read them, in no particular order. */
typedef _Atomic uint64_t counter;

struct zone_counters {
    counter verdicts[AS_VERDICT_COUNT];
    counter bytes_in;
    struct queue_counters {
        counter sent, bytes_sent, dropped; /* dropped: it was full, or the wait too long */
    } queues[QUEUE_COUNT];
};

struct worker {
    struct ports ports;
    struct checker checker;
    struct scheduler *scheduler;
    bool priority;
    atomic_bool stop;

    struct zone_counters *zones;
    counter unprotected, returned, unsent; /* unsent: a port had no room */
};

bool worker_init(struct worker *worker, const struct box_config *config, struct error *error);
void worker_free(struct worker *worker);

/* Returns once `stop` is set. */
void worker_run(struct worker *worker);

#endif
