/* The agent's packet loop: from the TAP, through the annotator, and back. */
#ifndef AGENT_PATH_RELAY_H
#define AGENT_PATH_RELAY_H

#include <event2/event.h>

#include "agent/path/signing.h"
#include "agent/path/steering.h"
#include "lib/packet/build.h"

enum {
    RELAY_WAITING = 16,
};

struct relay {
    struct steering steering;
    struct account accounts[AS_MAX_AGENT_SITES];
    struct event *readable, *round, *patience;
    struct timeval round_time; /* of keepalive.h */
    struct shipper shipper;
    struct annotator annotator;
    struct batch batches[2];
    struct signing signing;
    /* SYN-ACKs that wait for a grant, so that the first data need not go as requests. */
    struct waiting {
        uint16_t tag, size;
        uint8_t bytes[BUILD_MAX_HEADERS + AS_TCP_MAX_OPTIONS];
    } waiting[RELAY_WAITING];
    size_t waiting_count;
};

/* `relay` is all zero. No connection stays silent for longer than `keepalive_ms`, unless that is 0.
 */
bool relay_start(struct relay *relay, struct event_base *loop, uint32_t id, uint64_t keepalive_ms,
                 struct error *error);
void relay_stop(struct relay *relay);

#endif
