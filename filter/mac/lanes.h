/* Key derivation, key expansion and AES-CMAC (RFC 4493) for many packets at once. vaes.c and
 * aesni.c each define the vector operations and include this.
 *
 * One CMAC is a chain in which each AES round waits for the last, so a packet alone leaves the CPU
 * mostly idle. Here each packet has a lane, and a group of lanes steps together:
 *
 *   start_group    derive and expand the keys; absorb the blocks that all the lanes have
 *   even_out       absorb what the longer packets have left, refilling each lane as it runs dry
 *   finish_group   pad and absorb each packet's last block
 */
#ifndef FILTER_MAC_LANES_H
#define FILTER_MAC_LANES_H

#define LANES_INLINE static inline __attribute__((always_inline)) LANES_TARGET

enum {
    VECTORS = 8, /* AES takes 4 cycles, and up to 2 can start in each */
    LANES = VECTORS * BLOCKS_PER_VECTOR,
    LAST_ROUND = MAC_ROUND_KEYS - 1,
    LENGTH_RANKS = 16,
};

/* Unrolled, so that the state stays in registers. */
#define EACH_VECTOR(v) _Pragma("GCC unroll 8") for (int v = 0; v < VECTORS; v++)
#define FIRST_LANE(v)  ((size_t)(v)*BLOCKS_PER_VECTOR)

/* One block for each lane. */
union row {
    vector vectors[VECTORS];
    __m128i lanes[LANES];
};

struct group {
    union row round_key[MAC_ROUND_KEYS];
    union row state;
    union row subkey; /* AES(key, 0), from which CMAC's two subkeys come */
    const struct mac_job *job[LANES];
};

/* What the jobs still have to absorb before their last blocks. Job numbers are bits. */
struct backlog {
    uint64_t waiting[LENGTH_RANKS]; /* by rough length */
    uint32_t ranks;                 /* those with a job */
    uint16_t blocks[MAC_BURST];
    const uint8_t *next[MAC_BURST];
};

LANES_INLINE vector repeat_words(int64_t low, int64_t high)
{
    return vector_repeat(_mm_set_epi64x(high, low));
}

LANES_INLINE vector repeat_byte(int byte)
{
    return vector_repeat(_mm_set1_epi8((char)byte));
}

/* The last round of AES gives the S-box for every lane; AESKEYGENASSIST is slow and has no wide
 * form. */
LANES_INLINE vector next_round_key(vector key, int round)
{
    static const int constant[MAC_ROUND_KEYS] = {0, 1, 2, 4, 8, 16, 32, 64, 128, 27, 54};
    vector rotated = vector_shuffle(key, vector_repeat(_mm_set1_epi32(0x0c0f0e0d)));
    vector mixed = vector_last_round(rotated, vector_repeat(_mm_set1_epi32(constant[round])));
    /* Each word becomes the XOR of itself and those before it. */
    key ^= vector_shift_left(key, 32);
    key ^= vector_shuffle(key, repeat_words(-1, 0x0706050407060504));
    return key ^ mixed;
}

/* Doubling in GF(2^128), byte by byte, since the block is big-endian. */
LANES_INLINE vector doubled(vector block)
{
    vector top_bits = vector_greater(repeat_byte(0), block);
    vector carried = vector_shuffle(top_bits, repeat_words(0x0807060504030201, 0x000f0e0d0c0b0a09));
    carried &= repeat_words(0x0101010101010101, (int64_t)0x8701010101010101);
    return vector_add_bytes(block, block) ^ carried;
}

LANES_INLINE void encrypt_under_one_key(vector state[VECTORS], const struct mac_key *key)
{
    const __m128i *round = (const __m128i *)key->round;
    EACH_VECTOR (v)
        state[v] ^= vector_repeat(round[0]);
    for (int r = 1; r < LAST_ROUND; r++)
        EACH_VECTOR (v)
            state[v] = vector_round(state[v], vector_repeat(round[r]));
    EACH_VECTOR (v)
        state[v] = vector_last_round(state[v], vector_repeat(round[LAST_ROUND]));
}

LANES_INLINE void encrypt_under_own_keys(vector state[VECTORS], const union row *round_key)
{
    /* Hides that the keys are those of the last block, or the compiler would copy all 88 vectors
     * to the stack. */
    __asm__ volatile("" : "+r"(round_key));
    EACH_VECTOR (v)
        state[v] ^= round_key[0].vectors[v];
#pragma GCC unroll 9
    for (int r = 1; r < LAST_ROUND; r++)
        EACH_VECTOR (v)
            state[v] = vector_round(state[v], round_key[r].vectors[v]);
    EACH_VECTOR (v)
        state[v] = vector_last_round(state[v], round_key[LAST_ROUND].vectors[v]);
}

/* Absorbs the blocks from offset `from` to offset `to` of each lane's address. */
LANES_INLINE void absorb(vector state[VECTORS], const union row *round_key,
                         const uintptr_t address[LANES], size_t from, size_t to)
{
    for (size_t offset = from; offset < to; offset += MAC_BLOCK) {
#define BLOCK(lane) (address[lane] + offset)
        EACH_VECTOR (v)
            state[v] ^= vector_gather(BLOCK, FIRST_LANE(v));
        encrypt_under_own_keys(state, round_key);
    }
}

/* The payload's blocks but the last, which is never empty. */
LANES_INLINE uint32_t inner_blocks(const struct mac_job *job)
{
    return (job->payload_size - (job->payload_size != 0)) / MAC_BLOCK;
}

LANES_INLINE void make_sender_keys(struct group *group, bool one_verifier_key)
{
    vector key[VECTORS];
#define TOKEN(lane) (group->job[lane]->payload + group->job[lane]->payload_size)
    EACH_VECTOR (v)
        key[v] = vector_gather(TOKEN, FIRST_LANE(v));
    if (one_verifier_key) {
        encrypt_under_one_key(key, group->job[0]->key);
    } else {
#define VERIFIER_KEY(lane) (group->job[lane]->key->round + r)
        for (int r = 0; r < MAC_ROUND_KEYS; r++)
            EACH_VECTOR (v)
                group->round_key[r].vectors[v] = vector_gather(VERIFIER_KEY, FIRST_LANE(v));
        encrypt_under_own_keys(key, group->round_key);
    }
    EACH_VECTOR (v)
        group->round_key[0].vectors[v] = key[v];
    for (int r = 1; r < MAC_ROUND_KEYS; r++)
        EACH_VECTOR (v)
            group->round_key[r].vectors[v] = key[v] = next_round_key(key[v], r);
}

/* With no payload, the header's second block is the message's last and must wait. */
LANES_INLINE void absorb_header(struct group *group, vector state[VECTORS], uint32_t empty_lanes)
{
    union row first, second;
#define HEADER_START(lane) (&group->job[lane]->header)
#define HEADER_END(lane)   ((const uint8_t *)&group->job[lane]->header + MAC_BLOCK)
    EACH_VECTOR (v)
        state[v] = vector_gather(HEADER_START, FIRST_LANE(v));
    encrypt_under_own_keys(state, group->round_key);
    EACH_VECTOR (v) {
        first.vectors[v] = state[v];
        state[v] ^= vector_gather(HEADER_END, FIRST_LANE(v));
    }
    encrypt_under_own_keys(state, group->round_key);
    if (!empty_lanes)
        return;
    EACH_VECTOR (v)
        second.vectors[v] = state[v];
    for (; empty_lanes; empty_lanes &= empty_lanes - 1)
        second.lanes[__builtin_ctz(empty_lanes)] = first.lanes[__builtin_ctz(empty_lanes)];
    EACH_VECTOR (v)
        state[v] = second.vectors[v];
}

LANES_INLINE void postpone(struct backlog *backlog, size_t number, const struct mac_job *job,
                           uint32_t done)
{
    uint32_t blocks = inner_blocks(job) - done;
    uint32_t rank = blocks / 8 < LENGTH_RANKS ? blocks / 8 : LENGTH_RANKS - 1;
    backlog->blocks[number] = (uint16_t)blocks;
    backlog->next[number] = job->payload + (size_t)done * MAC_BLOCK;
    backlog->waiting[rank] |= (uint64_t)(blocks != 0) << number;
    backlog->ranks |= (uint32_t)(blocks != 0) << rank;
}

/* Takes the jobs from `first` on. Lanes past the last job repeat it. */
static LANES_TARGET void start_group(struct group *group, const struct mac_job *jobs, size_t first,
                                     size_t count, struct backlog *backlog)
{
    uintptr_t payload[LANES], other_keys = 0;
    uint32_t shortest = UINT32_MAX, longest = 0, empty_lanes = 0;
    for (size_t lane = 0; lane < LANES; lane++) {
        const struct mac_job *job = &jobs[first + lane < count ? first + lane : count - 1];
        group->job[lane] = job;
        payload[lane] = (uintptr_t)job->payload;
        other_keys |= (uintptr_t)job->key ^ (uintptr_t)jobs[first].key;
        empty_lanes |= (uint32_t)(job->payload_size == 0) << lane;
        shortest = inner_blocks(job) < shortest ? inner_blocks(job) : shortest;
        longest = inner_blocks(job) > longest ? inner_blocks(job) : longest;
    }
    make_sender_keys(group, other_keys == 0);

    vector state[VECTORS];
    EACH_VECTOR (v)
        state[v] = repeat_byte(0);
    encrypt_under_own_keys(state, group->round_key);
    EACH_VECTOR (v)
        group->subkey.vectors[v] = state[v];

    absorb_header(group, state, empty_lanes);
    absorb(state, group->round_key, payload, 0, (size_t)shortest * MAC_BLOCK);
    EACH_VECTOR (v)
        group->state.vectors[v] = state[v];

    if (longest > shortest)
        for (size_t number = first; number < count && number < first + LANES; number++)
            postpone(backlog, number, &jobs[number], shortest);
}

/* Lanes that take jobs from the backlog. All have absorbed `offset` bytes, so a lane's address is
 * that far before its next block. */
struct pool {
    union row round_key[MAC_ROUND_KEYS];
    union row state;
    uintptr_t address[LANES];
    union {
        __m128i eights[LANES / 8];
        uint16_t lanes[LANES];
    } blocks_left;
    __m128i *home[LANES]; /* where the state goes back to */
    size_t offset;
    uint32_t busy;
};

/* Gives the lane the longest job that waits: a long one begun late would end alone. */
LANES_INLINE void refill(struct pool *pool, int lane, struct group *groups, struct backlog *backlog)
{
    static uint8_t nothing[UINT16_MAX + 1]; /* for an idle lane to read while any packet lasts */
    if (!backlog->ranks) {
        pool->busy &= ~(1U << lane);
        pool->address[lane] = (uintptr_t)nothing - pool->offset;
        pool->blocks_left.lanes[lane] = UINT16_MAX;
        return;
    }
    int rank = 31 - __builtin_clz(backlog->ranks);
    int number = __builtin_ctzll(backlog->waiting[rank]);
    backlog->waiting[rank] &= backlog->waiting[rank] - 1;
    backlog->ranks ^= (uint32_t)(backlog->waiting[rank] == 0) << rank;

    struct group *group = &groups[number / LANES];
#pragma GCC unroll 11
    for (int r = 0; r < MAC_ROUND_KEYS; r++)
        pool->round_key[r].lanes[lane] = group->round_key[r].lanes[number % LANES];
    pool->home[lane] = &group->state.lanes[number % LANES];
    pool->state.lanes[lane] = *pool->home[lane];
    pool->address[lane] = (uintptr_t)backlog->next[number] - pool->offset;
    pool->blocks_left.lanes[lane] = backlog->blocks[number];
}

/* Runs until some lane is dry, and returns those that are. */
LANES_INLINE uint32_t run_pool(struct pool *pool)
{
    __m128i *left = pool->blocks_left.eights, *last = &left[LANES / 8 - 1];
    uint16_t steps = (uint16_t)_mm_cvtsi128_si32(_mm_minpos_epu16(_mm_min_epu16(*left, *last)));
    for (int i = 0; i < LANES / 8; i++)
        left[i] = _mm_sub_epi16(left[i], _mm_set1_epi16((short)steps));
    __m128i zero = _mm_setzero_si128();
    int dry = _mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(*left, zero), _mm_cmpeq_epi16(*last, zero)));

    vector state[VECTORS];
    size_t from = pool->offset;
    pool->offset += (size_t)steps * MAC_BLOCK;
    EACH_VECTOR (v)
        state[v] = pool->state.vectors[v];
    absorb(state, pool->round_key, pool->address, from, pool->offset);
    EACH_VECTOR (v)
        pool->state.vectors[v] = state[v];
    return (uint32_t)dry & pool->busy;
}

static LANES_TARGET void even_out(struct group *groups, struct backlog *backlog)
{
    struct pool pool = {.busy = (1U << LANES) - 1};
    for (int lane = 0; lane < LANES; lane++)
        refill(&pool, lane, groups, backlog);
    while (pool.busy) {
        for (uint32_t dry = run_pool(&pool); dry; dry &= dry - 1) {
            int lane = __builtin_ctz(dry);
            *pool.home[lane] = pool.state.lanes[lane];
            refill(&pool, lane, groups, backlog);
        }
    }
}

/* Reading a whole block at the payload's end is safe, since the trailer follows. */
LANES_INLINE const uint8_t *last_block(const struct mac_job *job)
{
    const uint8_t *in_payload = job->payload + (size_t)inner_blocks(job) * MAC_BLOCK;
    return job->payload_size ? in_payload : (const uint8_t *)&job->header + MAC_BLOCK;
}

static LANES_TARGET void finish_group(const struct group *group, struct mac_block *tags)
{
    /* From N bytes in, a window on this is 0xff for the message's bytes when N are missing, then
     * the padding's first byte without its top bit, then zeros. */
    static const uint64_t window[] = {UINT64_MAX, UINT64_MAX, 0x40, 0};
    vector state[VECTORS];
#define LAST_BLOCK(lane) last_block(group->job[lane])
#define WINDOW(lane)     ((const uint8_t *)window + -group->job[lane]->payload_size % MAC_BLOCK)
    EACH_VECTOR (v) {
        vector shape = vector_gather(WINDOW, FIRST_LANE(v));
        vector padding = vector_add_bytes(shape, shape);
        vector block = vector_blend(padding, vector_gather(LAST_BLOCK, FIRST_LANE(v)), shape);
        vector whole = vector_shuffle(shape, repeat_byte(MAC_BLOCK - 1));
        vector subkey = doubled(group->subkey.vectors[v]);
        state[v] = group->state.vectors[v] ^ block ^ vector_blend(doubled(subkey), subkey, whole);
    }
    encrypt_under_own_keys(state, group->round_key);
    EACH_VECTOR (v)
        __builtin_memcpy(tags + FIRST_LANE(v), &state[v], sizeof(vector));
}

/* The sender keys stay on the stack until the next burst overwrites them. Wiping them would protect
 * nothing: the verifier key that they come from is in the same memory. */
static LANES_TARGET void tag_jobs(struct mac *mac, const struct mac_job *jobs, size_t count,
                                  struct mac_block *tags)
{
    (void)mac;
    struct group groups[MAC_BURST / LANES];
    struct backlog backlog;
    backlog.ranks = 0;
    __builtin_memset(backlog.waiting, 0, sizeof backlog.waiting);
    for (size_t first = 0; first < count; first += LANES)
        start_group(&groups[first / LANES], jobs, first, count, &backlog);
    if (backlog.ranks)
        even_out(groups, &backlog);
    for (size_t first = 0; first < count; first += LANES)
        finish_group(&groups[first / LANES], tags + first);
}

static LANES_TARGET void encrypt_blocks(struct mac *mac, const struct mac_key *key,
                                        struct mac_block *blocks, size_t count)
{
    (void)mac;
    for (struct mac_block *row = blocks; row < blocks + count; row += LANES) {
        vector state[VECTORS];
        EACH_VECTOR (v)
            __builtin_memcpy(&state[v], row + FIRST_LANE(v), sizeof(vector));
        encrypt_under_one_key(state, key);
        EACH_VECTOR (v)
            __builtin_memcpy(row + FIRST_LANE(v), &state[v], sizeof(vector));
    }
}

#endif
