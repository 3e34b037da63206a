#include "agent/keeper.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/crypto/hash.h"

/* The clock is read under the lock, so that the module never sees it step back. */
struct keeper {
    pthread_mutex_t lock;
    struct traffic_module module;
    uint32_t slot;
};

struct keeper *keeper_new(void)
{
    struct keeper *keeper = must_allocate(1, sizeof *keeper);
    uint8_t seed[TRAFFIC_SEED_SIZE];
    random_fill(seed, sizeof seed);
    traffic_init(&keeper->module, seed);
    explicit_bzero(seed, sizeof seed);
    pthread_mutex_init(&keeper->lock, NULL);
    return keeper;
}

void keeper_free(struct keeper *keeper)
{
    pthread_mutex_destroy(&keeper->lock);
    explicit_bzero(keeper, sizeof *keeper);
    free(keeper);
}

enum as_tier keeper_tier(const struct keeper *keeper)
{
    (void)keeper;
    return AS_TIER_PROCESS;
}

static bool explain(enum traffic_status status, struct error *error)
{
    static const char *const reasons[] = {
        [TRAFFIC_BAD_VOUCHER] =
            "this copy of the policy does not vouch for the token; get the latest",
        [TRAFFIC_NO_SLOT] = "the module has no room for another site",
        [TRAFFIC_BAD_GRANT] = "the grant does not answer the module's request",
        [TRAFFIC_NO_TOKEN] = "the module has no token",
    };
    return status == TRAFFIC_OK || fail(error, "%s", reasons[status]);
}

bool keeper_attest(struct keeper *keeper, const struct as_public_key *owner,
                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                   struct traffic_attestation *attestation, struct error *error)
{
    pthread_mutex_lock(&keeper->lock);
    enum traffic_status status =
        traffic_attest(&keeper->module, owner, voucher, cookie, clock_steady_ms(), attestation);
    pthread_mutex_unlock(&keeper->lock);
    return explain(status, error);
}

bool keeper_install(struct keeper *keeper, uint32_t slot, const struct as_grant *grant,
                    struct as_token *token, uint64_t *time_ms, struct error *error)
{
    pthread_mutex_lock(&keeper->lock);
    enum traffic_status status =
        traffic_install(&keeper->module, slot, grant, clock_steady_ms(), token, time_ms);
    if (status == TRAFFIC_OK)
        keeper->slot = slot;
    pthread_mutex_unlock(&keeper->lock);
    return explain(status, error);
}

bool keeper_annotate(struct keeper *keeper, const struct traffic_packet *packet,
                     struct as_trailer *trailer)
{
    pthread_mutex_lock(&keeper->lock);
    enum traffic_status status =
        traffic_annotate(&keeper->module, keeper->slot, packet, clock_steady_ms(), trailer);
    pthread_mutex_unlock(&keeper->lock);
    return status == TRAFFIC_OK;
}
