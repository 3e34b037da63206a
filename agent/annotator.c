#include "agent/annotator.h"

#include "lib/packet/build.h"
#include "lib/packet/edit.h"

enum {
    PATH_MEMORY_MS = 10 * 60 * 1000, /* as long as Linux remembers a path's MTU */
    LEAST_MTU_IPV4 = 576,
    LEAST_MTU_IPV6 = 1280,
};

static uint32_t path_mtu(struct annotator *annotator, struct as_address remote, uint64_t now_ms)
{
    const struct flow *flow = flows_find(&annotator->flows, &(struct flow_key){.remote = remote});
    if (flow && now_ms < flow->path.until_ms && flow->path.mtu < annotator->mtu)
        return flow->path.mtu;
    return annotator->mtu;
}

bool annotator_stamp(struct annotator *annotator, const struct packet *packet,
                     struct as_trailer *trailer)
{
    struct traffic_packet described = {packet_destination(packet), packet->protocol, packet->port,
                                       (uint16_t)packet->payload_size, packet->payload};
    return keeper_annotate(annotator->keeper, &described, trailer);
}

/* The stripper sees fragments one by one, and would miss the trailer. */
static bool stays_whole(const struct packet *packet)
{
    return packet->version == 6 ||
           as_get16(&((const struct as_ipv4 *)packet->ip)->fragment) & AS_IPV4_DONT_FRAGMENT;
}

void annotator_outbound(struct annotator *annotator, struct frame frame, uint64_t now_ms)
{
    struct outbound out = {.buffer = frame.data, .now_ms = now_ms};
    enum fate fate = FATE_UNSUITED;
    if (packet_parse(&out.packet, LINK_ETHERNET, frame) && packet_can_carry_trailer(&out.packet) &&
        stays_whole(&out.packet)) {
        out.mtu = path_mtu(annotator, packet_destination(&out.packet), now_ms);
        fate = out.packet.protocol == AS_TCP ? annotate_tcp(annotator, &out)
                                             : annotate_datagram(annotator, &out);
        frame = packet_frame(&out.packet, frame.data);
    }
    annotator->fates[fate]++;
    annotator->send(annotator->context, frame);
}

/* Remembers the path's MTU, and tells the kernel's TCP a smaller one, which leaves room. Datagrams
 * keep their size: those with no room go plain. */
static void learn_from_too_big(struct annotator *annotator, struct packet *message, uint64_t now_ms)
{
    struct as_icmp *icmp = (struct as_icmp *)message->transport;
    struct packet quoted;
    if (!packet_parse(&quoted, LINK_RAW, (struct frame){message->payload, message->payload_size}))
        return;
    struct as_address remote = packet_destination(&quoted);
    uint32_t mtu = as_get16(&icmp->value);
    uint32_t least = message->version == 4 ? LEAST_MTU_IPV4 : LEAST_MTU_IPV6;
    if (mtu <= path_mtu(annotator, remote, now_ms))
        flows_get(&annotator->flows, &(struct flow_key){.remote = remote})->path =
            (struct path){mtu, now_ms + PATH_MEMORY_MS};
    if (quoted.protocol != AS_TCP || mtu <= least)
        return;
    as_be16 lowered;
    as_put16(&lowered, (uint16_t)(mtu - AS_TCP_OVERHEAD < least ? least : mtu - AS_TCP_OVERHEAD));
    packet_overwrite(message, &icmp->value, &lowered, sizeof lowered);
}

bool annotator_inbound(struct annotator *annotator, struct frame frame, uint64_t now_ms)
{
    struct packet packet;
    if (!packet_parse(&packet, LINK_ETHERNET, frame) || !packet.transport ||
        packet.protocol == AS_UDP)
        return true;
    const struct as_icmp *icmp = (const struct as_icmp *)packet.transport;
    if (packet.protocol == AS_TCP)
        learn_from_syn_ack(annotator, &packet, path_mtu(annotator, packet_source(&packet), now_ms));
    else if (as_icmp_is_too_big(packet.protocol, icmp))
        learn_from_too_big(annotator, &packet, now_ms);
    else if (as_icmp_is_echo_reply(packet.protocol, icmp))
        return !learn_from_echo_reply(annotator, &packet, now_ms);
    return true;
}
