/* UDP and ping. They have no handshake, so a probe asks the stripper. The probe is an echo request,
 * which no application sees, and it is annotated, so it gets through a flood. */
#include <openssl/crypto.h>
#include <string.h>

#include "agent/annotator.h"
#include "lib/crypto/hash.h"
#include "lib/packet/build.h"
#include "lib/packet/edit.h"

/* An answer is renewed long before it lapses, so some twenty probes in a row may be lost. */
enum {
    RENEW_MS = AS_PROBE_TRUST_MS / 3,
    RETRY_MS = 1000,
    MTU_MEMORY_MS = 10 * 60 * 1000, /* as long as Linux remembers a path's MTU */
};

static void send_probe(struct annotator *annotator, const struct outbound *out,
                       struct probing *probing)
{
    if (!probing->asking) /* retries share a challenge, so a slow answer still counts */
        random_fill(probing->challenge, sizeof probing->challenge);
    probing->asking = true;
    probing->next_ms = out->now_ms + RETRY_MS;

    struct as_probe probe = {.version = AS_TRAILER_VERSION, .protocol = out->packet.protocol};
    as_put64(&probe.magic, AS_PROBE_MAGIC);
    as_put16(&probe.port, out->packet.port);
    memcpy(probe.challenge, probing->challenge, sizeof probe.challenge);
    struct blueprint blueprint = {
        .link = *(const struct as_ethernet *)out->buffer,
        .source = {packet_source(&out->packet), as_get16((const as_be16 *)probe.challenge)},
        .destination.address = packet_destination(&out->packet),
        .protocol = AS_ICMP,
        .payload = SPAN_OF(probe),
    };
    struct as_trailer trailer;
    struct packet packet;
    uint8_t buffer[BUILD_MAX_HEADERS + sizeof probe + sizeof trailer];
    packet_build(&packet, buffer, &blueprint);
    if (!annotator_stamp(annotator, &packet, &trailer))
        return;
    packet_append(&packet, &trailer, sizeof trailer);
    annotator->send(annotator->context, packet_frame(&packet, buffer));
}

enum fate annotate_datagram(struct annotator *annotator, struct outbound *out)
{
    struct packet *packet = &out->packet;
    struct flow_key key = {.remote = packet_destination(packet),
                           .remote_port = packet->port,
                           .protocol = packet->protocol};
    struct service *service = &flows_get(&annotator->flows, &key)->service;
    if (out->now_ms >= service->probing.next_ms)
        send_probe(annotator, out, &service->probing);
    if (out->now_ms >= service->probing.confirmed_until_ms)
        return FATE_UNCONFIRMED;

    struct as_trailer trailer;
    size_t size = packet_ip_size(packet) + sizeof trailer;
    if (size > annotator->mtu || (out->now_ms < service->mtu_until_ms && size > service->mtu))
        return FATE_NO_ROOM;
    if (!annotator_stamp(annotator, packet, &trailer))
        return FATE_NO_TOKEN;
    packet_append(packet, &trailer, sizeof trailer);
    return FATE_ANNOTATED;
}

void learn_service_mtu(struct annotator *annotator, const struct too_big *news, uint64_t now_ms)
{
    struct flow_key key = {.remote = news->key.remote,
                           .remote_port = news->key.protocol == AS_UDP ? news->key.remote_port : 0,
                           .protocol = news->key.protocol};
    struct flow *flow = flows_find(&annotator->flows, &key);
    if (flow && (now_ms >= flow->service.mtu_until_ms || news->mtu <= flow->service.mtu)) {
        flow->service.mtu = news->mtu;
        flow->service.mtu_until_ms = now_ms + MTU_MEMORY_MS;
    }
}

bool learn_from_echo_reply(struct annotator *annotator, const struct packet *packet,
                           uint64_t now_ms)
{
    const struct as_probe *probe = (const struct as_probe *)packet->payload;
    if (packet->payload_size < sizeof *probe || as_get64(&probe->magic) != AS_PROBE_MAGIC)
        return false;
    struct flow_key key = {.remote = packet_source(packet),
                           .remote_port = as_get16(&probe->port),
                           .protocol = probe->protocol};
    struct flow *flow = flows_find(&annotator->flows, &key);
    if (!flow || !flow->service.probing.asking ||
        CRYPTO_memcmp(probe->challenge, flow->service.probing.challenge, sizeof probe->challenge) !=
            0)
        return false;
    bool stripped = packet->payload_size == sizeof *probe &&
                    as_get16(&probe->schemes) >> AS_SCHEME_SYMMETRIC & 1;
    flow->service.probing = (struct probing){
        .next_ms = now_ms + RENEW_MS,
        .confirmed_until_ms = stripped ? now_ms + AS_PROBE_TRUST_MS : 0,
    };
    return true;
}
