/* Decides which steered packets get a trailer, and adds it. The rule is never to corrupt a stream:
 * a packet is annotated only if the far end has shown that it will strip it, and if it will arrive
 * in one piece. All others go on unchanged. */
#ifndef AGENT_ANNOTATOR_H
#define AGENT_ANNOTATOR_H

#include "agent/flows.h"
#include "agent/keeper.h"
#include "lib/packet/parse.h"

/* X(symbol, name): what became of an outbound packet. */
#define FATES(X)                                                                   \
    X(ANNOTATED, "annotated")                                                      \
    X(UNCONFIRMED, "plain-unconfirmed") /* no stripper has answered for it */      \
    X(NO_ROOM, "plain-no-room")         /* in the MTU, or among the TCP options */ \
    X(UNSUITED, "plain-unsuited")       /* it may be fragmented, or is signed */   \
    X(RETRIED, "plain-retried")         /* annotated copies were lost */           \
    X(NO_TOKEN, "plain-no-token")

#define FATE_SYMBOL(symbol, name) FATE_##symbol,

enum fate {
    FATES(FATE_SYMBOL) FATE_COUNT
};

enum {
    ANNOTATOR_MAX_FRAME = sizeof(struct as_ethernet) + UINT16_MAX,
    ANNOTATOR_SLACK = AS_TCP_OVERHEAD, /* a frame's buffer needs this much room after it */
};

struct annotator {
    struct keeper *keeper;
    uint32_t mtu; /* of the interface */
    void (*send)(void *context, struct frame frame);
    void *context;
    struct flows flows;
    uint64_t fates[FATE_COUNT];
};

/* Sends the frame on, and perhaps one more. `now_ms` never steps back. */
void annotator_outbound(struct annotator *annotator, struct frame frame, uint64_t now_ms);

/* Learns from a frame, and may edit it in place. False if it was for the agent alone. */
bool annotator_inbound(struct annotator *annotator, struct frame frame, uint64_t now_ms);

/* The rest is shared with annotate_tcp.c and annotate_datagram.c. */

struct outbound {
    uint8_t *buffer; /* where the frame begins */
    struct packet packet;
    uint64_t now_ms;
};

enum fate annotate_tcp(struct annotator *annotator, struct outbound *out);
enum fate annotate_datagram(struct annotator *annotator, struct outbound *out);
void learn_from_syn_ack(struct annotator *annotator, struct packet *packet);

/* What a too-big message says of a packet that was sent. */
struct too_big {
    struct flow_key key;
    uint32_t sequence; /* for TCP */
    uint32_t mtu;
};

/* False unless it was a segment of an annotated connection. */
bool learn_connection_mtu(struct annotator *annotator, const struct too_big *news);
void learn_service_mtu(struct annotator *annotator, const struct too_big *news, uint64_t now_ms);

/* False if the packet is no answer to a probe of this agent's. */
bool learn_from_echo_reply(struct annotator *annotator, const struct packet *packet,
                           uint64_t now_ms);

/* Has the module count the packet, and make its trailer. False if there is no token. */
bool annotator_stamp(struct annotator *annotator, const struct packet *packet,
                     struct as_trailer *trailer);

#endif
