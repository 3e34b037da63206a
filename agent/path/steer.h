/* What steer.bpf.c and the agent share. */
#ifndef AGENT_PATH_STEER_H
#define AGENT_PATH_STEER_H

#include <assayer/trailer.h>

enum {
    STEER_LINKS = 16,
    STEER_PATIENCE_MS = 500, /* an agent that reads nothing for so long gets nothing more */
};

/* On the TAP, a frame has a VLAN tag that says where it was taken. */
enum {
    TAG_SITE_MASK = AS_MAX_AGENT_SITES - 1,
    TAG_LINK_SHIFT = 3,
    TAG_INBOUND = 1 << 7,
    TAG_STEERED = 1 << 8,
    /* Set by the agent, for a train that has a trailer after each segment: their scheme. */
    TAG_SCHEME_SHIFT = 9,
    TAG_TRAILERS = 7 << TAG_SCHEME_SHIFT,
    /* The same bits, on the way to the agent: the zone has capabilities, or attribution. */
    TAG_CAPABILITIES = 1 << TAG_SCHEME_SHIFT,
    TAG_GROUP = 2 << TAG_SCHEME_SHIFT,
};

_Static_assert(AS_MAX_AGENT_SITES == 1 << TAG_LINK_SHIFT, "the site's bits");
_Static_assert(STEER_LINKS << TAG_LINK_SHIFT == TAG_INBOUND, "the link's bits");
_Static_assert(AS_SCHEME_GROUP <= TAG_TRAILERS >> TAG_SCHEME_SHIFT, "the scheme's bits");

AS_INLINE uint32_t tag_link(uint32_t tag)
{
    return tag >> TAG_LINK_SHIFT & (STEER_LINKS - 1);
}

/* In memory that both see. Times are by the boot clock. */
struct steer_state {
    uint64_t lease_ns[AS_MAX_AGENT_SITES]; /* a site's token lasts until then */
    uint64_t waiting_since_ns;             /* the agent zeroes this whenever it reads */
    uint64_t knocked_ns;
    uint32_t links[STEER_LINKS]; /* interfaces, by index; 0: none */
};

#endif
