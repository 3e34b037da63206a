/* Steers to the agent the few packets that it must see, through a TAP for each direction, and puts
 * back what it returns. All else stays on the kernel's own path. */
#include "lib/bpf/packet.bpf.h"

/* In the tc_index of a packet that an agent gave back. No agent takes such a packet, so that two on
 * one interface do not pass it to and fro. */
#define RETURNED 0x4153

const volatile uint32_t interface, outbound_tap, inbound_tap;

/* By the boot clock. The agent keeps moving this on while it has a token, so when it dies or hangs
 * packets soon flow plain. */
volatile uint64_t lease_ns;

AS_INLINE bool read_while_leased(struct __sk_buff *skb, struct ip_header *ip)
{
    return skb->tc_index != RETURNED && bpf_ktime_get_boot_ns() < lease_ns && !skb->vlan_present &&
           read_ip_from_skb(skb, ip);
}

SEC("tc")
int assayer_out(struct __sk_buff *skb)
{
    struct ip_header ip;
    if (!read_while_leased(skb, &ip))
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
    return (int)bpf_redirect(outbound_tap, 0);
}

AS_INLINE bool is_protected_syn_ack(struct __sk_buff *skb, const struct ip_header *ip)
{
    struct as_tcp tcp;
    if (bpf_skb_load_bytes(skb, ip->transport_at, &tcp, sizeof tcp) || !is_syn_ack(&tcp))
        return false;
    const struct as_services *services = services_at(&ip->source);
    return services && as_ports_contain(&services->tcp, as_get16(&tcp.source));
}

/* The answer to a probe, or word that a packet to a protected prefix was too big. */
AS_INLINE bool is_icmp_for_agent(struct __sk_buff *skb, const struct ip_header *ip)
{
    struct {
        struct as_icmp icmp;
        as_be64 magic;
    } start;
    if (bpf_skb_load_bytes(skb, ip->transport_at, &start, sizeof start))
        return false;
    if (as_icmp_is_echo_reply(ip->protocol, &start.icmp))
        return as_get64(&start.magic) == AS_PROBE_MAGIC && services_at(&ip->source);
    struct ip_header quoted;
    return as_icmp_is_too_big(ip->protocol, &start.icmp) &&
           read_ip(load_from_skb, skb, ip->transport_at + sizeof start.icmp,
                   ip->is_ipv4 ? AS_ETHER_IPV4 : AS_ETHER_IPV6, &quoted) &&
           services_at(&quoted.destination);
}

SEC("tc")
int assayer_in(struct __sk_buff *skb)
{
    struct ip_header ip;
    if (!read_while_leased(skb, &ip))
        return TC_ACT_UNSPEC;
    if (ip.protocol == AS_TCP ? is_protected_syn_ack(skb, &ip)
                              : is_icmp(&ip) && is_icmp_for_agent(skb, &ip))
        return (int)bpf_redirect(inbound_tap, 0);
    return TC_ACT_UNSPEC;
}

/* On both TAPs: what the agent writes goes on from where it was taken. */
SEC("tc")
int assayer_back(struct __sk_buff *skb)
{
    skb->tc_index = RETURNED;
    return (int)bpf_redirect(interface, skb->ifindex == outbound_tap ? 0 : BPF_F_INGRESS);
}

char licence[] SEC("license") = "Dual MIT/GPL";
