#include "filter/core/check.h"

#include "filter/core/peering.h"
#include "filter/core/steps.h"

enum {
    CACHE_LINE = 64,
    LOOK_AHEAD = 8, /* frames: about as many as the CPU can fetch at once */
};

/* The packets of a burst that pass the cheap checks. */
struct candidates {
    struct mac_jobs jobs;
    struct mac_block hashes[CHECK_BURST], tags[CHECK_BURST];
    struct candidate {
        const struct as_trailer *trailer;
        const struct site_rules *site;
        struct outcome *outcome;
        uint32_t age; /* of its generation of the replay memory, in the window */
    } list[CHECK_BURST];
    size_t count;
};

AS_INLINE const struct as_claim *claim_of(const struct candidate *candidate)
{
    return (const struct as_claim *)candidate->trailer;
}

AS_INLINE bool is_to(const struct packet *packet, const struct endpoint *endpoint)
{
    if (packet->port != endpoint->port)
        return false;
    struct as_address destination = packet_destination(packet);
    return as_address_equal(&destination, &endpoint->address);
}

AS_INLINE enum queue queue_of_plain(const struct site_rules *site, const struct packet *packet,
                                    enum note note)
{
    const struct policy *policy = site->policy;
    if (!packet->transport)
        return site->queue_of_verdict[AS_LEGACY];
    for (size_t i = 0; i < policy->verifier_count; i++)
        if (is_to(packet, &policy->verifiers[i].address))
            return QUEUE_VERIFIER;
    if (packet->protocol == AS_TCP && policy->ca_address.port && is_to(packet, &policy->ca_address))
        return QUEUE_VERIFIER;
    if (note == NOTE_ND)
        return QUEUE_NEIGHBOURS;
    return site->queue_of_verdict[AS_LEGACY];
}

/* For a frame that is not protected, or has no trailer. */
AS_INLINE struct outcome outcome_of_plain(const struct rules *rules, const struct packet *packet,
                                          uint16_t prefix, enum note note)
{
    if (prefix == ROUTE_NONE)
        return (struct outcome){AS_UNPROTECTED, QUEUE_PASS, note, .zone = ROUTE_NONE, ROUTE_NONE};
    const struct prefix_rules *found = &rules->prefixes[prefix];
    return (struct outcome){AS_LEGACY, queue_of_plain(found->site, packet, note), note,
                            .zone = found->zone, prefix};
}

/* For a protected frame with a trailer of another scheme. */
AS_INLINE struct outcome outcome_of_other(const struct rules *rules, uint16_t prefix,
                                          uint8_t scheme)
{
    const struct prefix_rules *found = &rules->prefixes[prefix];
    bool is_slow = scheme < AS_SCHEME_COUNT; /* a group signature is the porter's to check */
    enum as_verdict verdict = is_slow ? AS_OVERLOAD : AS_LEGACY;
    return (struct outcome){verdict,
                            found->site->queue_of_verdict[verdict],
                            .is_slow = is_slow,
                            .for_gate = as_is_form(scheme) && found->has_capabilities,
                            .zone = found->zone,
                            prefix};
}

/* as_mac_header_fill(), in two stores. */
AS_INLINE void fill_header(struct as_mac_header *header, const struct packet *packet,
                           const struct as_trailer *trailer)
{
    const as_be64 *stamp = (const as_be64 *)&trailer->stamp;
    as_be64 *second_half = (as_be64 *)&header->stamp;
    header->destination = packet_destination(packet);
    second_half[0] = stamp[0];
    as_put64(&second_half[1], (as_get64(&stamp[1]) >> 40 << 40) | (uint64_t)packet->protocol << 32 |
                                  (uint64_t)packet->port << 16 | AS_TRAILER_VERSION << 8 |
                                  AS_SCHEME_SYMMETRIC);
}

/* The checks that need no cryptography. A packet that passes them becomes candidate `n`. */
AS_INLINE enum as_verdict screen(struct window window, const struct site_rules *site,
                                 struct candidates *candidates, size_t n)
{
    struct candidate *candidate = &candidates->list[n];
    const struct as_trailer *trailer = candidate->trailer;
    const struct as_claim *claim = claim_of(candidate);
    const struct mac_key *key = rules_find_key(site, as_get16(&trailer->token.key_id));
    if (RARELY(!key))
        return AS_UNKNOWN_KEY;
    enum as_verdict verdict = judge_times(window, claim, &candidate->age);
    if (RARELY(verdict != AS_VALID))
        return verdict;
    classify(candidate->outcome, site, claim); /* while the trailer is at hand */
    mac_set_job(&candidates->jobs, n, key,
                (const uint8_t *)trailer - as_get16(&trailer->tail.length), trailer);
    replay_input(&candidates->hashes[n], site, claim);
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

/* True if the frame has a symmetric trailer and is for a protected prefix. It is then candidate
 * `n`. */
AS_INLINE bool sort_frame(const struct rules *rules, enum link_type link, struct frame frame,
                          struct outcome *outcome, struct candidates *candidates, size_t n)
{
    struct packet packet;
    if (RARELY(!packet_parse(&packet, link, frame))) {
        *outcome =
            outcome_of_plain(rules, &packet, rules->catch_all, peering_link_note(link, frame));
        return false;
    }
    uint16_t prefix = rules_route(rules, &packet);
    const struct as_trailer *trailer = prefix == ROUTE_NONE ? NULL : packet_trailer(&packet);
    if (!trailer) {
        uint8_t scheme = prefix == ROUTE_NONE ? AS_SCHEME_NONE : packet_scheme(&packet);
        *outcome = RARELY(scheme)
                       ? outcome_of_other(rules, prefix, scheme)
                       : outcome_of_plain(rules, &packet, prefix, peering_note(rules, &packet));
        return false;
    }
    struct prefix_rules found = rules->prefixes[prefix];
    *outcome = (struct outcome){.verdict = AS_VALID, .zone = found.zone, .prefix = prefix};
    fill_header(&candidates->jobs.headers[n], &packet, trailer);
    candidates->list[n].trailer = trailer;
    candidates->list[n].site = found.site;
    candidates->list[n].outcome = outcome;
    return true;
}

/* Each stage is a short loop, so that the CPU works on several packets at once. */

WITH_AVX2_TOO static void sort_burst(const struct checker *restrict checker,
                                     const struct frame *restrict frames, size_t count,
                                     struct outcome *restrict outcomes,
                                     struct candidates *restrict candidates)
{
    const struct rules rules = *checker->rules; /* a copy, which no store below can change */
    enum link_type link = checker->link;
    size_t n = 0;
    for (size_t i = 0; i < count && i < LOOK_AHEAD; i++)
        prefetch_frame(frames[i]);
    for (size_t i = 0; i < count; i++) {
        if (i + LOOK_AHEAD < count)
            prefetch_frame(frames[i + LOOK_AHEAD]);
        struct frame frame = frames[i];
        /* The same code twice: the first copy is compiled knowing where the headers lie. */
        if (link == LINK_ETHERNET && frame_ether_type(frame) == AS_ETHER_IPV4)
            n += sort_frame(&rules, LINK_ETHERNET, frame, &outcomes[i], candidates, n);
        else
            n += sort_frame(&rules, link, frame, &outcomes[i], candidates, n);
    }
    candidates->count = n;
}

WITH_AVX2_TOO static void screen_burst(struct window window, struct candidates *restrict candidates)
{
    size_t n = 0;
    for (size_t i = 0, count = candidates->count; i < count; i++) {
        if (RARELY(n != i)) {
            candidates->list[n] = candidates->list[i];
            candidates->jobs.headers[n] = candidates->jobs.headers[i];
        }
        struct outcome *outcome = candidates->list[n].outcome;
        const struct site_rules *site = candidates->list[n].site;
        enum as_verdict verdict = screen(window, site, candidates, n);
        if (RARELY(verdict != AS_VALID))
            refuse(outcome, site, verdict);
        else
            n++;
    }
    candidates->count = n;
}

/* What is the same for all the candidates of a burst. */
struct sitting {
    uint64_t first_number;
    uint8_t generations[GENERATIONS]; /* by age */
    struct replay_quotas quotas;
};

/* Gives the verdicts that need the tag and the replay memory. */
AS_INLINE void judge_each(struct checker *checker, const struct sitting *sitting,
                          const struct candidates *restrict candidates, bool is_shared)
{
    struct replay *replay = checker->replay;
    for (size_t i = 0, count = candidates->count; i < count; i++) {
        const struct candidate *candidate = &candidates->list[i];
        const struct site_rules *site = candidate->site;
        uint64_t sender = as_get64(&candidate->trailer->token.sender);
        struct replay_query query = {candidates->jobs.wanted[i],
                                     sitting->first_number + candidate->age,
                                     sitting->generations[candidate->age]};
        enum as_verdict verdict;
        /* One word against another, so the time taken says nothing of where they differ. */
        if (as_get64((const as_be64 *)candidate->trailer->tag) !=
            as_get64((const as_be64 *)&candidates->tags[i]))
            verdict = AS_FORGED;
        else if (RARELY(rules_revoke(site, sender)))
            verdict = AS_REVOKED;
        else
            verdict = replay_record(replay, &checker->ledger, sitting->quotas, query,
                                    (const hash_words *)&candidates->hashes[i], sender,
                                    site->bucket, is_shared);
        if (RARELY(verdict != AS_VALID))
            refuse(candidate->outcome, site, verdict);
    }
}

WITH_AVX2_TOO static void judge(struct checker *checker, const struct sitting *sitting,
                                const struct candidates *restrict candidates)
{
    if (checker->replay->workers > 1)
        judge_each(checker, sitting, candidates, true);
    else
        judge_each(checker, sitting, candidates, false);
}

/* Counts the valid packets among the samples, which are bits, and demotes those of cheats. */
static void audit_burst(struct audit *audit, const struct candidates *candidates, uint64_t samples,
                        uint64_t now_ms)
{
    for (; samples; samples &= samples - 1) {
        const struct candidate *candidate = &candidates->list[__builtin_ctzll(samples)];
        if (candidate->outcome->verdict == AS_VALID)
            audit_packet(audit, candidate->site, claim_of(candidate),
                         as_charge(AS_SCHEME_SYMMETRIC, as_get16(&candidate->trailer->tail.length)),
                         now_ms);
    }
    if (atomic_load_explicit(&audit->last_ms, memory_order_relaxed) <= now_ms)
        return;
    for (size_t i = 0; i < candidates->count; i++) {
        const struct candidate *candidate = &candidates->list[i];
        if (candidate->outcome->verdict == AS_VALID)
            demote_if_cheat(audit, candidate->site, claim_of(candidate), now_ms,
                            candidate->outcome);
    }
}

void check_burst(struct checker *checker, const struct frame *frames, size_t count, uint64_t now_ms,
                 struct outcome *outcomes)
{
    struct mac *mac = &checker->mac;
    struct candidates candidates;
    struct window window = window_at(checker, now_ms);
    sort_burst(checker, frames, count, outcomes, &candidates);
    screen_burst(window, &candidates);
    if (candidates.count == 0)
        return;

    uint64_t first_number = window.first_ms / GENERATION_MS;
    struct sitting sitting = {
        first_number, .quotas = replay_quotas_for(checker->replay, checker->rules->site_count)};
    for (unsigned age = 0, next = first_number % GENERATIONS; age < GENERATIONS; age++, next++)
        sitting.generations[age] = (uint8_t)(next < GENERATIONS ? next : next - GENERATIONS);
    /* The Bloom filter's lines and the audit's come from memory while the tags are computed. */
    mac->engine->encrypt(mac, &checker->replay->key, candidates.hashes, candidates.count);
    const struct replay_layout layout = checker->replay->layout;
    uint64_t samples = 0;
    for (size_t i = candidates.count; i-- > 0;) {
        hash_words hash = *(const hash_words *)&candidates.hashes[i];
        candidates.jobs.wanted[i] =
            replay_locate(layout, sitting.generations[candidates.list[i].age], hash);
        samples = samples * 2 + is_sampled(hash);
    }
    for (uint64_t left = samples; left; left &= left - 1) {
        const struct candidate *sample = &candidates.list[__builtin_ctzll(left)];
        audit_prefetch(checker->audit, suspect_of(sample->site, claim_of(sample)));
    }
    mac->engine->tag(mac, &candidates.jobs, candidates.count, candidates.tags);
    judge(checker, &sitting, &candidates);
    audit_burst(checker->audit, &candidates, samples, now_ms);
}
