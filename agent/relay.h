/* The agent's packet loop: from the TAPs, through the annotator, and back. */
#ifndef AGENT_RELAY_H
#define AGENT_RELAY_H

#include <event2/event.h>

#include "agent/annotator.h"
#include "agent/steering.h"

struct relay {
    struct steering steering;
    struct annotator annotator;
    struct event *outbound, *inbound;
    uint8_t buffer[ANNOTATOR_MAX_FRAME + ANNOTATOR_SLACK];
};

/* `relay` is all zero. */
bool relay_start(struct relay *relay, struct event_base *loop, const char *interface,
                 const struct policy *policy, struct keeper *keeper, struct error *error);

/* Takes up a change of the interface's MTU. */
void relay_refresh(struct relay *relay, const char *interface);

void relay_stop(struct relay *relay);

#endif
