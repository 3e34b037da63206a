/* Sites' policies and keys, compiled into the tables that the check reads. */
#ifndef FILTER_CORE_RULES_H
#define FILTER_CORE_RULES_H

#include "filter/core/note.h"
#include "filter/mac/mac.h"
#include "lib/packet/parse.h"
#include "lib/policy/policy.h"
#include "lib/policy/routes.h"
#include "lib/scheme/scheme.h"

enum {
    RULES_TIER_BITS = AS_TIER_MASK | AS_TIER_INTACT, /* that a class can ask for */
};

struct site_rules {
    const struct policy *policy;

    /* Open addressing by key id. Only the owner chooses what is in the tables, so a sender cannot
     * make a search long. */
    struct key_slot {
        const struct mac_key *key; /* NULL: empty */
        uint16_t id;
    } * key_slots;
    uint32_t key_mask;
    struct mac_key *keys;
    size_t key_count;

    /* Open addressing by sender id, which is a hash already. NULL if nobody is revoked. */
    struct revoked_slot {
        uint64_t sender;
        bool used;
    } * revoked;
    uint64_t revoked_mask;

    /* Goes into the replay hash, so that one site's verifier cannot use up the nonces of another
     * site's senders. It is secret, and stays the same from one set of rules to the next. */
    uint64_t salt;
    uint16_t schemes; /* that it takes, a bit each */
    uint8_t bucket;   /* for its share of the replay memory */

    uint8_t most_destinations, spreaders_queue;
    uint8_t unproven_queue; /* for a packet whose digest cannot be believed */
    uint8_t queue_of_verdict[AS_VERDICT_COUNT];
    /* For each value of a field, the classes that admit it, a bit each. */
    uint8_t by_tier[RULES_TIER_BITS + 1], by_packets[256], by_bytes[256], by_destinations[256];
};

struct zone_rules {
    const struct site_rules *site;
    const struct zone *zone;
    uint16_t first_prefix; /* its others follow */
    bool monitor, marks;
    uint8_t dscp[QUEUE_COUNT]; /* 0 where none is given, or a flood could bring its own */
};

/* All that the check needs to know of a destination. */
struct prefix_rules {
    const struct site_rules *site;
    uint16_t zone;
    bool has_capabilities;
};

struct rules {
    struct routes routes; /* gives a prefix's number */
    struct routes peers;  /* may be all zero */
    uint16_t catch_all;   /* the prefix of every frame that has no route, or ROUTE_NONE */
    struct prefix_rules *prefixes;
    size_t prefix_count;
    struct zone_rules *zones;
    size_t zone_count;
    struct site_rules *sites;
    size_t site_count;
    bool has_capabilities; /* in any zone */
};

/* The policies must outlive the rules. NULL on failure. */
struct rules *rules_build(const struct site_source *sources, size_t count, struct error *error);
/* Whose BFD and BGP is control traffic. */
bool rules_set_peers(struct rules *rules, const struct prefix_list *peers, struct error *error);
void rules_free(struct rules *rules);

/* Not for `catch_all`. */
AS_INLINE const struct as_prefix *rules_prefix(const struct rules *rules, size_t number)
{
    const struct zone_rules *zone = &rules->zones[rules->prefixes[number].zone];
    return &zone->zone->prefixes.items[number - zone->first_prefix];
}

/* The number of the packet's prefix, or ROUTE_NONE. */
AS_INLINE uint16_t rules_route(const struct rules *rules, const struct packet *packet)
{
    uint16_t prefix =
        routes_find_bytes(&rules->routes, packet->version == 4, packet_destination_bytes(packet));
    return prefix == ROUTE_NONE ? rules->catch_all : prefix;
}

AS_INLINE const struct mac_key *rules_find_key(const struct site_rules *site, uint16_t id)
{
    for (uint32_t at = id;; at++) {
        const struct key_slot *slot = &site->key_slots[at & site->key_mask];
        if (slot->id == id || !slot->key)
            return slot->key;
    }
}

AS_INLINE bool rules_revoke(const struct site_rules *site, uint64_t sender)
{
    if (!site->revoked)
        return false;
    for (uint64_t at = sender;; at++) {
        const struct revoked_slot *slot = &site->revoked[at & site->revoked_mask];
        if (slot->sender == sender || !slot->used)
            return slot->used;
    }
}

/* The first class that admits an authentic trailer, or else the legacy queue. */
AS_INLINE enum queue rules_classify(const struct site_rules *site, const struct as_claim *claim)
{
    const struct as_digest *digest = &claim->stamp.digest;
    unsigned classes = site->by_tier[claim->token.tier & RULES_TIER_BITS] &
                       site->by_packets[digest->packets] & site->by_bytes[digest->bytes] &
                       site->by_destinations[digest->destinations];
    if (claim->token.module != AS_MODULE_TRAFFIC)
        classes = 0;
    return (enum queue)__builtin_ctz(classes | 1U << QUEUE_LEGACY);
}

#endif
