/* The replay memory: a keyed, blocked Bloom filter for each 256 ms of packets' own time.
 *
 * A packet touches one cache line. The line records which generation it holds, so an old line
 * reads as empty: rotation clears nothing and never stalls. */
#ifndef FILTER_CORE_REPLAY_H
#define FILTER_CORE_REPLAY_H

#include <assayer/limits.h>
#include <assayer/verdict.h>

#include "filter/mac/mac.h"

enum {
    GENERATION_MS = 256,
    GENERATIONS = (2 * AS_WINDOW_MS + GENERATION_MS - 1) / GENERATION_MS + 1,
    /* With 15 bits set for each, 10 packets a line give about 2 false replays in 10 million. */
    PACKETS_PER_LINE = 10,
    SENDER_BUCKETS_LOG2 = 8,
};

#define REPLAY_DEFAULT_RATE UINT64_C(10000000)
#define REPLAY_MIN_RATE     UINT64_C(1000)
#define REPLAY_MAX_RATE     UINT64_C(1000000000)

/* Fifteen words of bits, then the low half of the generation's number. */
typedef uint32_t replay_half __attribute__((vector_size(32)));
struct replay_line {
    replay_half low, high;
};

struct generation {
    struct replay_line *lines;
    uint64_t number; /* Unix milliseconds / GENERATION_MS; it only rises */
    uint32_t packets;
    uint32_t packets_by_sender[1 << SENDER_BUCKETS_LOG2];
};

struct replay {
    struct mac_key key;            /* for the hash that chooses a packet's line and bits */
    uint64_t multiplier;           /* secret and odd: chooses a sender's bucket */
    uint32_t line_count, capacity; /* of each generation */
    size_t size;
    struct generation generations[GENERATIONS];
};

/* One packet's business with the memory. */
struct replay_query {
    struct generation *generation;
    struct replay_line *line;
    uint64_t sender, number;
    uint8_t verdict;
};

/* Sized for `rate` valid packets a second. `resident` takes all the memory now, in huge pages if it
 * can; otherwise pages come as they are touched. NULL on failure. */
struct replay *replay_new(uint64_t rate, bool resident, struct error *error);
void replay_free(struct replay *replay);

/* Begins a query. False if the memory of that time has given way to a later one, as happens after
 * the clock steps back. */
AS_INLINE bool replay_select(struct replay *replay, struct replay_query *query, uint64_t time_ms)
{
    query->number = time_ms / GENERATION_MS;
    query->generation = &replay->generations[query->number % GENERATIONS];
    return query->generation->number <= query->number;
}

/* Finds the query's line, and returns it for prefetching. The hash's last word chooses the line,
 * and its other three the bits. */
AS_INLINE void *replay_locate(const struct replay *replay, struct replay_query *query,
                              const struct mac_block *hash)
{
    uint32_t word;
    __builtin_memcpy(&word, hash->bytes + MAC_BLOCK - sizeof word, sizeof word);
    query->line = query->generation->lines + ((uint64_t)word * replay->line_count >> 32);
    return query->line;
}

/* Records each packet whose verdict is still AS_VALID, or makes that AS_OVERLOAD or AS_REPLAYED. */
void replay_record(const struct replay *replay, struct replay_query *queries,
                   const struct mac_block *hashes, size_t count);

#endif
