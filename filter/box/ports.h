/* Starts DPDK and the filter's two ports. */
#ifndef FILTER_BOX_PORTS_H
#define FILTER_BOX_PORTS_H

#include <rte_mbuf.h>

#include "filter/box/config.h"
#include "filter/core/scheduler.h"

struct ports {
    uint16_t outside, inside;
};

/* The calling thread becomes DPDK's only lcore. */
bool ports_open(struct ports *ports, const struct box_config *config, struct error *error);
void ports_close(const struct ports *ports);

/* Each mbuf has its parcel in its private area. */
static inline struct parcel *parcel_of(struct rte_mbuf *mbuf)
{
    return (struct parcel *)(mbuf + 1);
}

static inline struct rte_mbuf *mbuf_of(struct parcel *parcel)
{
    return (struct rte_mbuf *)parcel - 1;
}

#endif
