#include "agent/token/renewer.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/hex.h"
#include "lib/base/log.h"
#include "lib/enrol/enrol.h"
#include "lib/token/timing.h"

enum {
    CLOCK_CHECK_MS = 5000,
    REFRESH_MS = 6 * 60 * 60 * 1000,
    REPLICAS_TRIED = 3,
    FAILURES_PER_REFRESH = 8,
};

static const char *name_of(const struct renewer *renewer)
{
    return renewer->membership->files.name;
}

/* The TPM may fail for a moment, so the file is tried until there has been an identity. */
static bool read_state(struct renewer *renewer)
{
    struct attester *attester = &renewer->attester;
    const char *path = renewer->membership->files.state;
    struct error error;
    if (renewer->had_identity || access(path, F_OK) < 0)
        return false;
    if (identity_load(&attester->identity, attester->tpm, attester->policy, path, &error))
        return true;
    if (renewer->standing.failures == 0)
        log_warning("%s; will enrol again", error.text);
    return false;
}

static bool have_identity(struct renewer *renewer, struct error *error)
{
    struct attester *attester = &renewer->attester;
    struct identity *identity = &attester->identity;
    if (!identity->certificate_size && !read_state(renewer)) {
        if (!enrol(attester->tpm, attester->policy, identity, error))
            return fail_in(error, "cannot enrol");
        log_info("%s: enrolled with the Privacy CA", name_of(renewer));
        if (!renewer->is_stopping &&
            !identity_save(identity, attester->tpm, renewer->membership->files.state, error))
            log_warning("%s; the next start will need the CA", error->text);
    }
    renewer->had_identity = true;
    return true;
}

/* Some of the addresses that DNS has for its `host`, from a random one on, and then its own. */
static size_t addresses_of(const struct policy_verifier *verifier, uint8_t chance,
                           struct endpoint addresses[REPLICAS_TRIED + 1])
{
    struct source source = {.place.port = verifier->address.port};
    struct discovery found = {0};
    snprintf(source.name, sizeof source.name, "%s", verifier->host);
    if (source.name[0])
        discover(&source, &found, &(struct error){""});
    size_t count = as_min(found.count, REPLICAS_TRIED);
    for (size_t i = 0; i < count; i++)
        addresses[i] = found.verifiers[(chance + i) % found.count];
    addresses[count] = verifier->address;
    return count + 1;
}

/* Tries each verifier, from a random one on. */
static bool obtain(struct renewer *renewer, struct attestation *result, struct error *error)
{
    struct attester *attester = &renewer->attester;
    const struct policy *policy = attester->policy;
    if (!keeper_revive(attester->keeper, error) || !have_identity(renewer, error))
        return false;
    uint8_t first[2];
    random_fill(first, sizeof first);
    bool enrol_again = false;
    for (size_t i = 0; i < policy->verifier_count; i++) {
        const struct policy_verifier *verifier =
            &policy->verifiers[(first[0] + i) % policy->verifier_count];
        struct endpoint addresses[REPLICAS_TRIED + 1];
        size_t count = renewer->is_stopping ? 0 : addresses_of(verifier, first[1], addresses);
        for (size_t j = 0; j < count && !renewer->is_stopping; j++) {
            if (attest(attester, verifier, &addresses[j], result, error))
                return true;
            error_wrap(error, "verifier %s", endpoint_text(&addresses[j]).text);
            enrol_again |= result->enrol_again;
        }
    }
    if (enrol_again)
        attester->identity.certificate_size = 0;
    return false;
}

static void publish(struct renewer *renewer, const struct standing *standing)
{
    pthread_mutex_lock(&renewer->lock);
    *renewer->lease_ns = standing->until_ms * NS_PER_MS;
    renewer->standing = *standing;
    pthread_mutex_unlock(&renewer->lock);
}

static void succeed(struct renewer *renewer, const struct attestation *result)
{
    uint32_t expiry = as_get32(&result->token.expiry);
    uint64_t now_ms = clock_steady_ms(), life_ms = expiry * MS_PER_SECOND - result->time_ms;
    uint64_t renewal_ms = now_ms + jittered(life_ms);
    if (expiry >= renewer->attester.identity.expiry) {
        /* The token ends with the certificate, and the CA gives no other before that. */
        renewer->attester.identity.certificate_size = 0;
        renewal_ms = now_ms + life_ms + 1;
    }
    publish(renewer, &(struct standing){result->token, now_ms + life_ms, renewal_ms,
                                        renewer->standing.tokens + 1,
                                        .failures = renewer->standing.failures});
    log_info("%s: has a %s token as sender %s, for %u s", name_of(renewer),
             as_tier_name(result->token.tier), HEX_OF(result->token.sender),
             (unsigned)(life_ms / MS_PER_SECOND));
}

static void note_problem(struct renewer *renewer, const struct error *problem, bool lost_token)
{
    struct standing standing = renewer->standing;
    if (!renewer->is_stopping && strcmp(standing.problem.text, problem->text) != 0)
        log_warning("%s: %s; will try again", name_of(renewer), problem->text);
    standing.problem = *problem;
    standing.failures++;
    standing.until_ms = lost_token ? 0 : standing.until_ms;
    publish(renewer, &standing);
}

static enum waking sleep_until(struct renewer *renewer, uint64_t until_ms, int lifeline)
{
    enum waking waking = alarm_sleep(&renewer->alarm, until_ms, lifeline);
    if (waking == WOKE_TO_HANG_UP) {
        note_problem(renewer, &(struct error){"the sandbox that held the key has ended"}, true);
        alarm_sleep(&renewer->alarm, clock_steady_ms() + FIRST_RETRY_MS, -1);
    }
    if (waking == WOKE_FROM_SUSPEND)
        log_info("%s: the machine has slept, so the token's clock needs setting", name_of(renewer));
    return waking;
}

/* False if the new one revokes the token, whose packets the filters would drop. */
static bool take_policy(struct renewer *renewer)
{
    struct policy *next = atomic_exchange(&renewer->next_policy, NULL);
    if (!next)
        return true;
    policy_free((struct policy *)renewer->attester.policy);
    renewer->attester.policy = next;
    if (!renewer->standing.until_ms ||
        !policy_revokes(next, as_get64(&renewer->standing.token.sender)))
        return true;
    note_problem(renewer, &(struct error){"the site has revoked this sender"}, true);
    return false;
}

/* Until it is time to renew, or the module's clock needs the verifier's sooner. Only MiniVisor's
 * differs from the kernel's. */
static void rest(struct renewer *renewer, uint64_t until_ms)
{
    struct keeper *keeper = renewer->attester.keeper;
    bool drifts = keeper_tier(keeper) == AS_TIER_MINIVISOR;
    for (uint64_t now_ms; !renewer->is_stopping && (now_ms = clock_steady_ms()) < until_ms;) {
        enum waking waking =
            sleep_until(renewer, drifts ? as_min(until_ms, now_ms + CLOCK_CHECK_MS) : until_ms,
                        keeper_lifeline(keeper));
        if (waking == WOKE_FROM_SUSPEND || waking == WOKE_TO_HANG_UP || !take_policy(renewer) ||
            (drifts && !keeper_keep_time(keeper)))
            return;
    }
}

/* The agent reads a newer policy from its file, and hands it back. */
static void refresh_policy(struct renewer *renewer)
{
    if (!renewer->membership->source[0] || renewer->is_stopping)
        return;
    renewer->refresh_ms = clock_steady_ms() + REFRESH_MS;
    if (membership_refresh(renewer->membership, renewer->attester.policy))
        eventfd_write(renewer->news, 1);
}

static void *run(void *context)
{
    struct renewer *renewer = context;
    uint64_t retry_ms = FIRST_RETRY_MS, failures = 0;
    while (!renewer->is_stopping) {
        struct attestation result;
        struct error problem = {""};
        take_policy(renewer);
        if (obtain(renewer, &result, &problem)) {
            succeed(renewer, &result);
            if (clock_steady_ms() >= renewer->refresh_ms)
                refresh_policy(renewer);
            rest(renewer, renewer->standing.renewal_ms);
            retry_ms = FIRST_RETRY_MS;
            failures = 0;
            continue;
        }
        note_problem(renewer, &problem, false);
        if (failures++ % FAILURES_PER_REFRESH == 0)
            refresh_policy(renewer);
        /* A sandbox that has ended would wake this at once, again and again. */
        int lifeline = renewer->standing.until_ms ? keeper_lifeline(renewer->attester.keeper) : -1;
        enum waking waking = sleep_until(renewer, clock_steady_ms() + jittered(retry_ms), lifeline);
        retry_ms = waking == WOKE_ON_TIME ? as_min(2 * retry_ms, LAST_RETRY_MS) : FIRST_RETRY_MS;
    }
    renewer->has_ended = true;
    eventfd_write(renewer->news, 1);
    return NULL;
}

static void release(struct renewer *renewer)
{
    alarm_close(&renewer->alarm);
    policy_free((struct policy *)renewer->attester.policy);
    policy_free(renewer->next_policy);
}

bool renewer_start(struct renewer *renewer, struct policy *policy, struct error *error)
{
    renewer->attester.policy = policy;
    pthread_mutex_init(&renewer->lock, NULL);
    if (alarm_open(&renewer->alarm, error)) {
        errno = pthread_create(&renewer->thread, NULL, run, renewer);
        if (errno == 0)
            return true;
        error_set_errno(error, "cannot start a thread");
    }
    release(renewer);
    return false;
}

void renewer_set_policy(struct renewer *renewer, struct policy *policy)
{
    policy_free(atomic_exchange(&renewer->next_policy, policy));
    renewer_hurry(renewer);
}

void renewer_hurry(struct renewer *renewer)
{
    alarm_ring(&renewer->alarm);
}

void renewer_ask_to_stop(struct renewer *renewer)
{
    renewer->is_stopping = true;
    alarm_ring(&renewer->alarm);
}

void renewer_stop(struct renewer *renewer)
{
    renewer_ask_to_stop(renewer);
    pthread_join(renewer->thread, NULL);
    *renewer->lease_ns = 0;
    release(renewer);
}

struct standing renewer_standing(struct renewer *renewer)
{
    pthread_mutex_lock(&renewer->lock);
    struct standing standing = renewer->standing;
    pthread_mutex_unlock(&renewer->lock);
    return standing;
}
