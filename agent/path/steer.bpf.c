/* Steers to the agent's TAP the few packets that it must see, and puts back what it returns. All
 * else stays on the kernel's own path. */
#include "agent/path/steer.h"
#include "lib/bpf/packet.bpf.h"

/* In the tc_index of a packet that an agent gave back. No agent takes such a packet, so that two on
 * one interface do not pass it to and fro. */
#define RETURNED 0x4153

#define PATIENCE_NS (STEER_PATIENCE_MS * 1000000ULL)

const volatile uint32_t tap, segmenter; /* interfaces; the second may be 0 */
volatile struct steer_state state;

/* Holds the TAP. The kernel empties it when that goes, as it does when the agent dies. */
struct {
    __uint(type, BPF_MAP_TYPE_DEVMAP);
    __uint(max_entries, 1);
    __type(key, uint32_t);
    __type(value, uint32_t);
} alive SEC(".maps");

/* This takes the place of a heartbeat, so an idle agent never wakes. */
AS_INLINE bool agent_keeps_up(struct __sk_buff *skb, uint64_t now_ns)
{
    uint64_t since_ns = state.waiting_since_ns;
    if (since_ns == 0)
        state.waiting_since_ns = now_ns;
    if (since_ns == 0 || now_ns < since_ns + PATIENCE_NS)
        return true;
    /* What it seems to ignore may have been lost. A copy with no tag only wakes it. */
    if (now_ns > state.knocked_ns + PATIENCE_NS) {
        state.knocked_ns = now_ns;
        bpf_clone_redirect(skb, tap, 0);
    }
    return false;
}

AS_INLINE int steer(struct __sk_buff *skb, const struct as_services *services, uint16_t direction)
{
    uint32_t site = services->site & TAG_SITE_MASK, link = 0;
    uint64_t now_ns = bpf_ktime_get_boot_ns();
    uint16_t needs = services->attribution ? TAG_GROUP : services->granting ? TAG_CAPABILITIES : 0;
    while (link < STEER_LINKS && state.links[link] != skb->ifindex)
        link++;
    if (link == STEER_LINKS || (!needs && now_ns >= state.lease_ns[site]) ||
        !bpf_map_lookup_elem(&alive, &(uint32_t){0}) || !agent_keeps_up(skb, now_ns) ||
        bpf_skb_vlan_push(skb, bpf_htons(AS_ETHER_VLAN),
                          TAG_STEERED | needs | direction | link << TAG_LINK_SHIFT | site))
        return TC_ACT_UNSPEC;
    return (int)bpf_redirect(tap, 0);
}

AS_INLINE bool read_if_steerable(struct __sk_buff *skb, struct ip_header *ip)
{
    return skb->tc_index != RETURNED && !skb->vlan_present &&
           skb->len <= sizeof(struct as_ethernet) + UINT16_MAX && read_ip_from_skb(skb, ip);
}

SEC("tc")
int assayer_out(struct __sk_buff *skb)
{
    struct ip_header ip;
    if (!read_if_steerable(skb, &ip))
        return TC_ACT_UNSPEC;
    const struct as_services *services = services_at(&ip.destination);
    union {
        struct as_udp udp; /* TCP's ports lie alike */
        struct as_icmp icmp;
    } header;
    if (!services || bpf_skb_load_bytes(skb, ip.transport_at, &header, sizeof header) ||
        !as_services_contain(services, ip.protocol, as_get16(&header.udp.destination)) ||
        (is_icmp(&ip) && !as_icmp_is_echo(ip.protocol, &header.icmp)))
        return TC_ACT_UNSPEC;
    return steer(skb, services, 0);
}

/* These two return NULL for any other packet. */
AS_INLINE const struct as_services *protected_syn(struct __sk_buff *skb, const struct ip_header *ip)
{
    struct as_tcp tcp;
    if (bpf_skb_load_bytes(skb, ip->transport_at, &tcp, sizeof tcp) || !(tcp.flags & AS_TCP_SYN))
        return NULL;
    const struct as_services *services = services_at(&ip->source);
    return services && (is_syn_ack(&tcp) || services->granting == AS_GRANTS_AS_CLIENT) &&
                   as_ports_contain(&services->tcp, as_get16(&tcp.source))
               ? services
               : NULL;
}

/* The answer to a probe, or word that a packet to a protected prefix was too big, which is also how
 * a destination's answers come. */
AS_INLINE const struct as_services *icmp_for_agent(struct __sk_buff *skb,
                                                   const struct ip_header *ip)
{
    struct {
        struct as_icmp icmp;
        as_be64 magic;
    } start;
    if (!is_icmp(ip) || bpf_skb_load_bytes(skb, ip->transport_at, &start, sizeof start))
        return NULL;
    if (as_icmp_is_echo_reply(ip->protocol, &start.icmp))
        return as_get64(&start.magic) == AS_PROBE_MAGIC ? services_at(&ip->source) : NULL;
    struct ip_header quoted;
    if (!as_icmp_is_too_big(ip->protocol, &start.icmp) ||
        !read_ip(load_from_skb, skb, ip->transport_at + sizeof start.icmp,
                 ip->is_ipv4 ? AS_ETHER_IPV4 : AS_ETHER_IPV6, &quoted))
        return NULL;
    return services_at(&quoted.destination);
}

SEC("tc")
int assayer_in(struct __sk_buff *skb)
{
    struct ip_header ip;
    if (!read_if_steerable(skb, &ip))
        return TC_ACT_UNSPEC;
    const struct as_services *services =
        ip.protocol == AS_TCP ? protected_syn(skb, &ip) : icmp_for_agent(skb, &ip);
    return services ? steer(skb, services, TAG_INBOUND) : TC_ACT_UNSPEC;
}

/* Sends a frame on from where it was taken. */
AS_INLINE int put_back(struct __sk_buff *skb, uint32_t tag)
{
    if (bpf_skb_vlan_pop(skb))
        return TC_ACT_SHOT;
    skb->tc_index = RETURNED;
    return (int)bpf_redirect(state.links[tag_link(tag)], tag & TAG_INBOUND ? BPF_F_INGRESS : 0);
}

AS_INLINE bool read_sequence(struct __sk_buff *skb, uint32_t *tcp_at, uint32_t *sequence)
{
    as_be32 field;
    *tcp_at = sizeof(struct as_ethernet) + (skb->protocol == bpf_htons(AS_ETHER_IPV4)
                                                ? sizeof(struct as_ipv4)
                                                : sizeof(struct as_ipv6));
    if (bpf_skb_load_bytes(skb, *tcp_at + offsetof(struct as_tcp, sequence), &field, sizeof field))
        return false;
    *sequence = as_get32(&field);
    return true;
}

/* On the TAP, for what the agent writes. */
SEC("tc")
int assayer_back(struct __sk_buff *skb)
{
    uint32_t tag = skb->vlan_tci, tcp_at, sequence;
    if (!skb->vlan_present)
        return TC_ACT_SHOT;
    if (tag & TAG_INBOUND || !segmenter)
        return put_back(skb, tag);
    if (tag & TAG_TRAILERS) {
        if (!read_sequence(skb, &tcp_at, &sequence))
            return TC_ACT_SHOT;
        skb->mark = sequence << 16 | skb->gso_size; /* each of its segments inherits this */
    }
    /* Single packets go this way too, so that none overtakes a train. */
    return (int)bpf_redirect(segmenter, 0);
}

/* The kernel has numbered a train's segments as if the trailers were data. */
AS_INLINE bool renumber(struct __sk_buff *skb, uint32_t tag)
{
    uint32_t tcp_at, sequence, stride = (uint16_t)skb->mark;
    if (skb->gso_size || !stride || !read_sequence(skb, &tcp_at, &sequence))
        return false;
    uint32_t earlier = (uint16_t)(sequence - (skb->mark >> 16)) / stride;
    uint32_t right =
        bpf_htonl(sequence - earlier * as_trailer_size((tag & TAG_TRAILERS) >> TAG_SCHEME_SHIFT));
    skb->mark = 0;
    return !bpf_l4_csum_replace(skb, tcp_at + offsetof(struct as_tcp, checksum),
                                bpf_htonl(sequence), right, sizeof right) &&
           !bpf_skb_store_bytes(skb, tcp_at + offsetof(struct as_tcp, sequence), &right,
                                sizeof right, 0);
}

/* At the segmenter's far end. */
SEC("tc")
int assayer_cut(struct __sk_buff *skb)
{
    uint32_t tag = skb->vlan_tci;
    if (!skb->vlan_present || (tag & TAG_TRAILERS && !renumber(skb, tag)))
        return TC_ACT_SHOT;
    return put_back(skb, tag);
}

char licence[] SEC("license") = "Dual MIT/GPL";
