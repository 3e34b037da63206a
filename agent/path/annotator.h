/* Decides which steered packets get a trailer. The rule is never to corrupt a stream: a packet is
 * annotated only if the far end has shown that it will strip it, and if it will arrive in one
 * piece. All others go on unchanged. */
#ifndef AGENT_PATH_ANNOTATOR_H
#define AGENT_PATH_ANNOTATOR_H

#include "agent/path/batch.h"
#include "agent/path/flows.h"

struct annotator {
    struct batch *batch; /* that is being filled */
    struct flows flows;
};

/* Decides the passage of the batch's newest passenger, and may add others. `now_ms` never steps
 * back. */
void annotator_outbound(struct annotator *annotator, struct passenger *passenger, uint64_t now_ms);

enum reception {
    RECEPTION_PASS,
    RECEPTION_WAIT, /* a SYN-ACK: a grant should follow at once, and had better come first */
    RECEPTION_OWN,  /* it was for the agent alone */
};

/* Learns from a frame, and may edit it in place. */
enum reception annotator_inbound(struct annotator *annotator, struct origin origin,
                                 struct frame frame, uint64_t now_ms);

/* The rest is shared among the annotate_*.c. */

enum {
    LEAST_MTU_IPV6 = 1280,
};

enum passage annotate_tcp(struct annotator *annotator, struct passenger *passenger,
                          uint64_t now_ms);
enum passage annotate_datagram(struct annotator *annotator, struct passenger *passenger,
                               uint64_t now_ms);
void learn_from_syn_ack(struct annotator *annotator, struct packet *packet);
void learn_from_syn(struct annotator *annotator, struct origin origin, struct packet *packet);

/* For a passenger that may have a trailer in one of that scheme's forms. */
void annotate_capability(struct annotator *annotator, struct passenger *passenger, uint64_t now_ms);
/* `rest` follows the quotation in an ICMP message. False if it is no destination's answer. */
bool learn_from_return(struct annotator *annotator, struct account *account,
                       const struct packet *quoted, struct span rest, uint64_t now_ms);
bool is_grant_awaited(struct annotator *annotator, const struct packet *inbound, uint64_t now_ms);

/* What a too-big message says of a packet that was sent. */
struct too_big {
    struct flow_key key;
    uint32_t sequence; /* for TCP */
    uint32_t mtu;
};

/* If it was a segment of an annotated connection, returns what annotation adds to one; else 0. */
uint32_t learn_connection_mtu(struct annotator *annotator, const struct too_big *news);
void learn_service_mtu(struct annotator *annotator, const struct too_big *news, uint64_t now_ms);

/* False if the packet is no answer to a probe of this agent's. */
bool learn_from_echo_reply(struct annotator *annotator, const struct packet *packet,
                           uint64_t now_ms);

#endif
