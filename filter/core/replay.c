#include "filter/core/replay.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/crypto/hash.h"

#ifdef __x86_64__
#define WITH_AVX2_TOO __attribute__((target_clones("avx2", "default")))
#else
#define WITH_AVX2_TOO
#endif

enum {
    /* Once a generation is half full, a sender may hold no more than this part of it. So a stolen
     * key can take half, and leaves the rest to others. */
    FAIR_PART = 16,
};

typedef uint32_t hash_words __attribute__((vector_size(16)));
typedef uint64_t half_words __attribute__((vector_size(32)));

AS_ASSERT_SIZE(struct replay_line, 64);

struct replay *replay_new(uint64_t rate, bool resident, struct error *error)
{
    uint64_t capacity = rate * GENERATION_MS / 1000 + 1;
    size_t line_count = (capacity + PACKETS_PER_LINE - 1) / PACKETS_PER_LINE;
    size_t size = GENERATIONS * line_count * sizeof(struct replay_line);
    struct replay_line *lines =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (lines == MAP_FAILED) {
        error_set_errno(error, "cannot get %zu MB for the replay memory", size / 1000000);
        return NULL;
    }
    madvise(lines, size, resident ? MADV_HUGEPAGE : MADV_NOHUGEPAGE); /* only a wish */
    if (resident)
        memset(lines, 0, size);

    struct replay *replay = must_allocate(1, sizeof *replay);
    uint8_t secret[AS_KEY_SIZE];
    random_fill(secret, sizeof secret);
    mac_key_init(&replay->key, secret);
    explicit_bzero(secret, sizeof secret);
    random_fill(&replay->multiplier, sizeof replay->multiplier);
    replay->multiplier |= 1;
    replay->line_count = (uint32_t)line_count;
    replay->capacity = (uint32_t)capacity;
    replay->size = size;
    for (size_t i = 0; i < GENERATIONS; i++)
        replay->generations[i].lines = lines + i * line_count;
    return replay;
}

void replay_free(struct replay *replay)
{
    if (!replay)
        return;
    munmap(replay->generations[0].lines, replay->size);
    explicit_bzero(replay, sizeof *replay);
    free(replay);
}

/* Sets one bit in each word. False if all were set before. */
AS_INLINE bool set_bits(struct replay_line *line, uint32_t number, hash_words hash)
{
    const replay_half low_shifts = {0, 5, 10, 15, 20, 0, 5, 10};
    const replay_half high_shifts = {0, 5, 10, 15, 20, 15, 20, 0};
    const replay_half ones = {1, 1, 1, 1, 1, 1, 1, 1}, ones_but_last = {1, 1, 1, 1, 1, 1, 1, 0};
    replay_half low = __builtin_shufflevector(hash, hash, 0, 0, 0, 0, 0, 2, 2, 2);
    replay_half high = __builtin_shufflevector(hash, hash, 1, 1, 1, 1, 1, 2, 2, 2);
    low = ones << (low >> low_shifts & 31);
    high = ones_but_last << (high >> high_shifts & 31);

    uint32_t keep = line->high[7] == number ? UINT32_MAX : 0;
    replay_half old_low = line->low & keep, old_high = line->high & keep;
    line->low = old_low | low;
    line->high = old_high | high;
    line->high[7] = number;
    half_words unset = (half_words)((low & ~old_low) | (high & ~old_high));
    return (unset[0] | unset[1] | unset[2] | unset[3]) != 0;
}

AS_INLINE enum as_verdict record(const struct replay *replay, const struct replay_query *query,
                                 hash_words hash)
{
    struct generation *generation = query->generation;
    if (__builtin_expect(generation->number != query->number, 0))
        *generation = (struct generation){.lines = generation->lines, .number = query->number};

    uint64_t bucket = query->sender * replay->multiplier >> (64 - SENDER_BUCKETS_LOG2);
    uint32_t *from_sender = &generation->packets_by_sender[bucket];
    if (generation->packets >= replay->capacity / 2 &&
        (generation->packets >= replay->capacity || *from_sender >= replay->capacity / FAIR_PART))
        return AS_OVERLOAD;
    if (!set_bits(query->line, (uint32_t)query->number, hash))
        return AS_REPLAYED;
    generation->packets++;
    ++*from_sender;
    return AS_VALID;
}

WITH_AVX2_TOO void replay_record(const struct replay *replay, struct replay_query *queries,
                                 const struct mac_block *hashes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (queries[i].verdict == AS_VALID)
            queries[i].verdict = record(replay, &queries[i], *(const hash_words *)&hashes[i]);
}
