#include "filter/core/check.h"

#include <string.h>

enum {
    CACHE_LINE = 64,
    LOOK_AHEAD = 8, /* frames: about as many as the CPU can fetch at once */
    ND_HOP_LIMIT = 255,
};

/* The packets of a burst that pass the cheap checks, an array for each stage. */
struct candidates {
    struct mac_jobs jobs;
    struct mac_block hashes[CHECK_BURST], tags[CHECK_BURST];
    struct replay_query queries[CHECK_BURST];
    const struct as_trailer *trailers[CHECK_BURST];
    const struct site_rules *sites[CHECK_BURST];
    struct outcome *outcomes[CHECK_BURST];
    size_t count;
};

AS_INLINE bool is_to(const struct packet *packet, const struct endpoint *endpoint)
{
    if (packet->port != endpoint->port)
        return false;
    struct as_address destination = packet_destination(packet);
    return as_address_equal(&destination, &endpoint->address);
}

AS_INLINE bool is_neighbour_discovery(const struct packet *packet)
{
    uint8_t type = ((const struct as_icmp *)packet->transport)->type;
    return type >= AS_ICMPV6_FIRST_ND && type <= AS_ICMPV6_LAST_ND &&
           ((const struct as_ipv6 *)packet->ip)->hops == ND_HOP_LIMIT;
}

AS_INLINE enum queue queue_of_plain(const struct site_rules *site, const struct packet *packet)
{
    const struct policy *policy = site->policy;
    if (!packet->transport)
        return site->queue_of_verdict[AS_LEGACY];
    if (packet->protocol == AS_UDP)
        for (size_t i = 0; i < policy->verifier_count; i++)
            if (is_to(packet, &policy->verifiers[i].address))
                return QUEUE_VERIFIER;
    if (packet->protocol == AS_TCP && policy->ca_address.port && is_to(packet, &policy->ca_address))
        return QUEUE_VERIFIER;
    if (packet->protocol == AS_ICMPV6 && is_neighbour_discovery(packet))
        return QUEUE_NEIGHBOURS;
    return site->queue_of_verdict[AS_LEGACY];
}

/* The checks that need no cryptography. A packet that passes them becomes a candidate. */
AS_INLINE enum as_verdict screen(const struct checker *checker, const struct site_rules *site,
                                 const struct packet *packet, const struct as_trailer *trailer,
                                 uint64_t now_ms, struct candidates *candidates, size_t n)
{
    const struct mac_key *key = rules_find_key(site, as_get16(&trailer->token.key_id));
    if (!key)
        return AS_UNKNOWN_KEY;
    if (as_get32(&trailer->token.expiry) * UINT64_C(1000) <= now_ms)
        return AS_EXPIRED;
    int32_t ahead = (int32_t)(as_get32(&trailer->stamp.time) - (uint32_t)now_ms);
    int64_t time_ms = (int64_t)now_ms + ahead;
    struct replay_query *query = &candidates->queries[n];
    if (ahead < -AS_WINDOW_MS || ahead > AS_WINDOW_MS || time_ms < (int64_t)checker->earliest_ms ||
        !replay_select(checker->replay, query, (uint64_t)time_ms))
        return AS_STALE;

    as_mac_header_fill(&candidates->jobs.headers[n], packet_destination(packet), packet->protocol,
                       packet->port, &trailer->stamp);
    mac_set_job(&candidates->jobs, n, key, packet->payload, trailer);

    /* The replay hash takes the sender, the time and the nonce. */
    query->sender = as_get64(&trailer->token.sender);
    uint64_t salted = query->sender ^ site->salt;
    memcpy(candidates->hashes[n].bytes, &salted, sizeof salted);
    memcpy(candidates->hashes[n].bytes + sizeof salted, &trailer->stamp, MAC_BLOCK - sizeof salted);
    return AS_VALID;
}

/* The headers, the start of the payload, and the place of a trailer. */
AS_INLINE void prefetch_frame(struct frame frame)
{
    __builtin_prefetch(frame.data);
    __builtin_prefetch(frame.data + CACHE_LINE);
    __builtin_prefetch(frame.data + frame.size - sizeof(struct as_trailer));
    __builtin_prefetch(frame.data + frame.size - 1);
}

static void screen_burst(const struct checker *restrict checker,
                         const struct frame *restrict frames, size_t count, uint64_t now_ms,
                         struct outcome *restrict outcomes, struct candidates *restrict candidates)
{
    const struct rules *rules = checker->rules;
    size_t n = 0;
    for (size_t i = 0; i < count && i < LOOK_AHEAD; i++)
        prefetch_frame(frames[i]);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            prefetch_frame(frames[i + LOOK_AHEAD]);
        struct packet packet;
        uint16_t zone = ROUTE_NONE;
        if (packet_parse(&packet, checker->link, frames[i]))
            zone = routes_find_bytes(&rules->routes, packet.version == 4,
                                     packet_destination_bytes(&packet));
        if (zone == ROUTE_NONE)
            zone = rules->catch_all;
        if (zone == ROUTE_NONE) {
            outcomes[i] = (struct outcome){AS_UNPROTECTED, QUEUE_PASS, zone};
            continue;
        }

        const struct site_rules *site = rules->zones[zone].site;
        const struct as_trailer *trailer = packet_trailer(&packet);
        if (!trailer) {
            outcomes[i] = (struct outcome){AS_LEGACY, queue_of_plain(site, &packet), zone};
            continue;
        }

        enum as_verdict verdict = screen(checker, site, &packet, trailer, now_ms, candidates, n);
        outcomes[i] = (struct outcome){verdict, site->queue_of_verdict[verdict], zone};
        candidates->trailers[n] = trailer;
        candidates->sites[n] = site;
        candidates->outcomes[n] = &outcomes[i];
        n += verdict == AS_VALID;
    }
    candidates->count = n;
}

static void authenticate(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        struct replay_query *query = &candidates->queries[i];
        /* One word against another, so the time taken says nothing of where they differ. */
        uint64_t claimed, computed;
        memcpy(&claimed, candidates->trailers[i]->tag, AS_TAG_SIZE);
        memcpy(&computed, candidates->tags[i].bytes, AS_TAG_SIZE);
        query->verdict = claimed == computed ? AS_VALID : AS_FORGED;
        if (rules_revoke(candidates->sites[i], query->sender) && query->verdict == AS_VALID)
            query->verdict = AS_REVOKED;
    }
}

static void classify(const struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->count; i++) {
        const struct site_rules *site = candidates->sites[i];
        enum as_verdict verdict = candidates->queries[i].verdict;
        enum queue queue = site->queue_of_verdict[verdict];
        if (verdict == AS_VALID && queue != QUEUE_DROP)
            queue = rules_classify(site, candidates->trailers[i]);
        candidates->outcomes[i]->verdict = verdict;
        candidates->outcomes[i]->queue = queue;
    }
}

void check_burst(struct checker *checker, const struct frame *frames, size_t count, uint64_t now_ms,
                 struct outcome *outcomes)
{
    struct mac *mac = &checker->mac;
    struct candidates candidates;

    screen_burst(checker, frames, count, now_ms, outcomes, &candidates);
    if (candidates.count == 0)
        return;

    /* The Bloom filter's lines come from memory while the tags are computed. */
    mac->engine->encrypt(mac, &checker->replay->key, candidates.hashes, candidates.count);
    for (size_t i = 0; i < candidates.count; i++)
        candidates.jobs.wanted[i] =
            replay_locate(checker->replay, &candidates.queries[i], &candidates.hashes[i]);
    mac->engine->tag(mac, &candidates.jobs, candidates.count, candidates.tags);

    authenticate(&candidates);
    replay_record(checker->replay, candidates.queries, candidates.hashes, candidates.count);
    classify(&candidates);
}
