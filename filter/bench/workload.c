#include "filter/bench/workload.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/crypto/hash.h"
#include "lib/packet/build.h"
#include "lib/packet/edit.h"

enum {
    LARGEST_PAYLOAD = 1408,
    CACHE_LINE = 64,
    HUGE_PAGE = 2 << 20,
    SPREAD_MS = 1000,
};

/* SplitMix64's last step: turns a counter into bits that look random. */
static uint64_t scatter(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static uint32_t payload_of(uint32_t payload_size, size_t index)
{
    if (payload_size != WORKLOAD_IMIX)
        return payload_size;
    uint64_t twelfth = scatter(index) % 12;
    if (twelfth < 7)
        return 64;
    return twelfth < 11 ? 512 : LARGEST_PAYLOAD;
}

/* Each frame starts on a cache line, as in a NIC's buffers. An odd number of lines spreads the
 * frames over the cache's sets, as DPDK's pools do. */
static size_t room_for(uint32_t payload_size)
{
    size_t size = BUILD_MAX_HEADERS + payload_size + sizeof(struct as_trailer);
    return ((size + CACHE_LINE - 1) / CACHE_LINE | 1) * CACHE_LINE;
}

static void build_frame(struct workload *workload, size_t index, uint8_t *buffer,
                        struct span payload)
{
    struct blueprint blueprint = {.source.port = (uint16_t)(index | 1024),
                                  .destination.port = 443,
                                  .protocol = AS_TCP,
                                  .tcp_flags = AS_TCP_ACK,
                                  .payload = payload};
    as_address_from_ipv4(&blueprint.source.address, (uint8_t[]){192, 0, 2, (uint8_t)index});
    as_address_from_ipv4(&blueprint.destination.address,
                         (uint8_t[]){198, 51, 100, (uint8_t)scatter(index)});
    struct packet *packet = &workload->packets[index];
    packet_build(packet, buffer, &blueprint);
    if (workload->kind != WORKLOAD_LEGACY) {
        struct as_trailer trailer = {.tail = as_tail_for((uint16_t)payload.size)};
        packet_append(packet, &trailer, sizeof trailer);
    }
    workload->frames[index] = packet_frame(packet, buffer);
}

void workload_init(struct workload *workload, enum workload_kind kind, uint32_t payload_size,
                   size_t count)
{
    *workload = (struct workload){.kind = kind, .count = count};
    workload->frames = must_allocate(count, sizeof *workload->frames);
    workload->packets = must_allocate(count, sizeof *workload->packets);
    size_t total = 0, memory_size = 0;
    for (size_t i = 0; i < count; i++) {
        total += payload_of(payload_size, i);
        memory_size += room_for(payload_of(payload_size, i));
    }
    workload->mean_payload = (uint32_t)(count ? total / count : 0);

    workload->memory = must_allocate(memory_size + 2 * (size_t)HUGE_PAGE, 1);
    uint8_t *next = workload->memory + -(uintptr_t)workload->memory % HUGE_PAGE;
    madvise(next, memory_size + HUGE_PAGE, MADV_HUGEPAGE);
    uint8_t payload[LARGEST_PAYLOAD];
    random_fill(payload, sizeof payload);
    for (size_t i = 0; i < count; i++) {
        build_frame(workload, i, next, (struct span){payload, payload_of(payload_size, i)});
        next += room_for(payload_of(payload_size, i));
    }
}

void workload_free(struct workload *workload)
{
    free(workload->frames);
    free(workload->packets);
    free(workload->memory);
}

static void stamp(const struct packet *packet, struct stamper *stamper, uint64_t now_ms,
                  struct mac_jobs *jobs, size_t n)
{
    uint64_t number = stamper->sent++, noise = scatter(number);
    struct as_trailer *trailer = (struct as_trailer *)(packet->payload + packet->payload_size) - 1;
    trailer->token = (struct as_token){.module = AS_MODULE_TRAFFIC, .tier = AS_TIER_PROCESS};
    as_put16(&trailer->token.key_id, WORKLOAD_KEY_ID);
    as_put32(&trailer->token.expiry, (uint32_t)(now_ms / 1000 + 600));
    as_put64(&trailer->token.sender, scatter(number % WORKLOAD_SENDERS));
    as_put32(&trailer->stamp.time,
             (uint32_t)(now_ms + noise % (2 * (uint64_t)SPREAD_MS) - SPREAD_MS));
    as_put32(&trailer->stamp.nonce, (uint32_t)(number / WORKLOAD_SENDERS));
    trailer->stamp.digest = (struct as_digest){(uint8_t)(noise >> 32 & 63),
                                               (uint8_t)(noise >> 40 & 127), as_digest_encode(1)};

    jobs->wanted[n] = trailer->tag;
    as_mac_header_fill(&jobs->headers[n], packet_destination(packet), packet->protocol,
                       packet->port, &trailer->stamp);
    mac_set_job(jobs, n, &stamper->verifier_key, packet->payload, trailer);
}

void workload_stamp(struct workload *workload, size_t count, struct stamper *stamper,
                    uint64_t now_ms)
{
    if (workload->kind == WORKLOAD_LEGACY)
        return;
    for (size_t first = 0; first < count; first += MAC_BURST) {
        struct mac_jobs jobs;
        struct mac_block tags[MAC_BURST];
        const struct packet *packets = workload->packets + first;
        size_t burst = count - first < MAC_BURST ? count - first : MAC_BURST;
        for (size_t i = 0; i < burst; i++)
            stamp(&packets[i], stamper, now_ms, &jobs, i);
        if (workload->kind == WORKLOAD_FORGED) /* its tags stay zero */
            continue;
        stamper->mac.engine->tag(&stamper->mac, &jobs, burst, tags);
        for (size_t i = 0; i < burst; i++) {
            struct as_trailer *trailer = (struct as_trailer *)(packets[i].payload + jobs.sizes[i]);
            memcpy(trailer->tag, tags[i].bytes, AS_TAG_SIZE);
        }
    }
}
