#include "filter/core/audit.h"

#include <assayer/limits.h>

#include "lib/base/memory.h"
#include "lib/crypto/hash.h"

enum {
    SPAN_SECONDS = 2 * AUDIT_MS / 1000,
    SPARE_SAMPLES = 30,
    WORKERS_APART_MS = 100,
};

_Static_assert(AUDIT_MS >= 2 * AS_WINDOW_MS + 1000, "the span has room for the window");

struct audit *audit_new(void)
{
    struct audit *audit = must_allocate_aligned(sizeof *audit);
    random_fill(&audit->multiplier, sizeof audit->multiplier);
    audit->multiplier |= 1;
    return audit;
}

/* The most that the samples of a period may add up to, if no digest was above this. */
static double allowed(uint8_t figure)
{
    static const double quarter[] = {1, 1.19, 1.42, 1.69};
    double per_second = (double)(UINT64_C(1) << figure / 4) * quarter[figure % 4];
    return 1.5 * per_second * SPAN_SECONDS / AUDIT_ONE_IN;
}

/* Its own account, or else the lightest in its set, emptied. */
static struct account *find(struct account *set, uint64_t who, uint64_t now_ms)
{
    struct account *lightest = set;
    for (struct account *account = set; account < set + AUDIT_WAYS; account++) {
        if (account->until_ms - now_ms >
            AUDIT_MS + WORKERS_APART_MS) /* it has ended, or the clock has stepped back */
            account->packets = 0;
        if (account->who == who && account->packets)
            return account;
        if (account->packets < lightest->packets)
            lightest = account;
    }
    *lightest = (struct account){.who = who, .until_ms = now_ms + AUDIT_MS};
    return lightest;
}

static void convict(struct audit *audit, struct suspect suspect, uint64_t now_ms)
{
    if (audit_holds(audit, suspect, now_ms + SENTENCE_MS - 1000))
        return; /* every worker reads this line, so it is written only each second */
    struct convict *slot = audit_slot(audit, suspect);
    slot->sender = suspect.sender;
    slot->salt = suspect.salt;
    slot->until_ms = audit->last_ms = now_ms + SENTENCE_MS;
}

/* Returns whether the account now proves a lie. */
static bool charge(struct account *account, const struct as_digest *digest, uint32_t size)
{
    account->packets++;
    account->bytes += size;
    if (size - AS_HEADER_ALLOWANCE > account->largest)
        account->largest = (uint16_t)(size - AS_HEADER_ALLOWANCE);
    if (digest->packets > account->claimed_packets)
        account->claimed_packets = digest->packets;
    if (digest->bytes > account->claimed_bytes)
        account->claimed_bytes = digest->bytes;
    uint32_t spare_bytes = SPARE_SAMPLES * (account->largest + AS_HEADER_ALLOWANCE);
    return account->packets > SPARE_SAMPLES &&
           (account->packets > allowed(account->claimed_packets) + SPARE_SAMPLES ||
            (double)account->bytes > allowed(account->claimed_bytes) + spare_bytes);
}

void audit_count(struct audit *audit, struct suspect suspect, uint8_t class,
                 const struct as_digest *digest, uint32_t size, uint64_t now_ms)
{
    uint64_t who = audit_hash(audit, suspect) ^ class;
    size_t set = who >> (64 - AUDIT_SETS_LOG2);
    if (atomic_exchange_explicit(&audit->in_use[set], true, memory_order_acquire))
        return;
    bool lies = charge(find(audit->sets[set], who, now_ms), digest, size);
    atomic_store_explicit(&audit->in_use[set], false, memory_order_release); /* for the exchange */
    if (lies)
        convict(audit, suspect, now_ms);
}
