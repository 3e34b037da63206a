/* Loads steer.bpf.c onto an interface, with its two TAPs. */
#ifndef AGENT_STEERING_H
#define AGENT_STEERING_H

#include "agent/tap.h"
#include "lib/bpf/hooks.h"

struct steering {
    struct steer_bpf *bpf;
    struct tap outbound, inbound;
    struct interface interface;
    uint32_t handle;
};

/* Takes the place of what a dead agent of the same site left. Nothing is steered until a lease. */
bool steering_start(struct steering *steering, const char *interface, const struct policy *policy,
                    struct error *error);
/* Also after a failed start. */
void steering_stop(struct steering *steering);

/* Steers packets until this time of clock_steady_ns(). */
void steering_lease(struct steering *steering, uint64_t until_ns);

#endif
