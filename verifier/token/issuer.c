#include "verifier/token/issuer.h"

#include <string.h>

#include "lib/base/hex.h"
#include "lib/base/log.h"
#include "lib/crypto/session.h"
#include "verifier/token/appraise.h"

_Static_assert(sizeof(struct as_challenge) <= sizeof(struct as_hello), "no amplification");
_Static_assert(sizeof(struct as_grant) <= sizeof(struct as_request), "no amplification");

bool issuer_start(struct issuer *issuer, struct error *error)
{
    const struct policy *policy = issuer->policy;
    issuer->public_key = key_public(issuer->identity);
    bool listed = false;
    for (size_t i = 0; i < policy->verifier_count; i++)
        listed |= span_equal(SPAN_OF(policy->verifiers[i].voucher.vouched.verifier),
                             SPAN_OF(issuer->public_key));
    if (!listed)
        return fail(error, "no [verifier] in the policy has this identity's key");
    issuer->ca = key_from_public(&policy->ca_key);
    random_fill(&issuer->cookie_key, sizeof issuer->cookie_key);
    return issuer->ca || fail(error, "the policy has no [ca]");
}

void issuer_stop(struct issuer *issuer)
{
    EVP_PKEY_free(issuer->ca);
    explicit_bzero(&issuer->cookie_key, sizeof issuer->cookie_key);
}

static struct as_cookie cookie_for(const struct issuer *issuer, const struct endpoint *peer,
                                   uint32_t time)
{
    struct {
        as_be32 time;
        struct as_address address;
        as_be16 port;
    } covered = {.address = peer->address};
    as_put32(&covered.time, time);
    as_put16(&covered.port, peer->port);
    struct as_hash mac = keyed_hash_of(&issuer->cookie_key, SPAN_OF(covered));
    struct as_cookie cookie = {.time = covered.time};
    memcpy(cookie.mac, &mac, sizeof cookie.mac);
    return cookie;
}

static bool cookie_holds(const struct issuer *issuer, const struct endpoint *peer,
                         const struct as_cookie *cookie, uint32_t now)
{
    uint32_t time = as_get32(&cookie->time);
    if (now - time > AS_COOKIE_SECONDS) /* one from the future wraps */
        return false;
    struct as_cookie expected = cookie_for(issuer, peer, time);
    return CRYPTO_memcmp(&expected, cookie, sizeof expected) == 0;
}

static size_t challenge(const struct issuer *issuer, const struct endpoint *peer,
                        const struct as_hello *hello, uint32_t now, struct as_challenge *answer)
{
    answer->header = as_attest_header_for(AS_CHALLENGE);
    memcpy(answer->nonce, hello->nonce, sizeof answer->nonce);
    answer->cookie = cookie_for(issuer, peer, now);
    as_put32(&answer->pcrs, issuer->policy->quoted_pcrs);
    return sizeof *answer;
}

static size_t grant(const struct issuer *issuer, const struct appraisal *appraisal, uint64_t now_ms,
                    const uint8_t key[AS_KEY_SIZE], struct as_grant *answer)
{
    uint64_t expiry = as_min(now_ms / 1000 + issuer->token_seconds,
                             as_min(appraisal->expiry, issuer->policy->expiry));
    struct as_token token = {.module = AS_MODULE_TRAFFIC, .tier = appraisal->tier};
    as_put16(&token.key_id, issuer->key->id);
    as_put32(&token.expiry, (uint32_t)expiry);
    as_put64(&token.sender, appraisal->sender);
    log_info("issued a %s token to sender %s", as_tier_name(token.tier), HEX_OF(token.sender));

    answer->header = as_attest_header_for(AS_GRANT);
    answer->granted.token = token;
    derive_sender_key(issuer->key, &token, answer->granted.sender_key);
    as_put64(&answer->granted.time, now_ms);
    session_seal(key, answer, offsetof(struct as_grant, seal), sizeof *answer);
    return sizeof *answer;
}

static size_t refuse(const struct endpoint *peer, const struct appraisal *appraisal,
                     const struct error *reason, size_t limit, const uint8_t key[AS_KEY_SIZE],
                     struct as_refusal *answer)
{
    log_info("refused %s: %s", endpoint_text(peer).text, reason->text);
    size_t size = as_min(sizeof *answer + strlen(reason->text), limit);
    answer->header = as_attest_header_for(AS_REFUSAL);
    answer->enrol_again = appraisal->bad_certificate;
    memcpy(answer + 1, reason->text, size - sizeof *answer);
    session_seal(key, answer, offsetof(struct as_refusal, seal), size);
    return size;
}

static size_t decide(const struct issuer *issuer, const struct endpoint *peer,
                     struct as_request *request, size_t size, uint64_t now_ms, void *answer)
{
    struct as_binding binding = {issuer->policy->owner, issuer->public_key, request->module,
                                 request->cookie};
    struct as_session_keys keys;
    size_t answer_size = 0;
    if (session_derive(issuer->identity, &binding, &keys) &&
        session_open(keys.agent, request, offsetof(struct as_request, seal), size)) {
        struct span evidence = {(const uint8_t *)(request + 1), size - sizeof *request};
        struct appraisal appraisal;
        struct error reason;
        if (appraise(issuer->policy, issuer->ca, &binding, evidence, (uint32_t)(now_ms / 1000),
                     &appraisal, &reason))
            answer_size = grant(issuer, &appraisal, now_ms, keys.module, answer);
        else
            answer_size = refuse(peer, &appraisal, &reason, size, keys.agent, answer);
    }
    explicit_bzero(&keys, sizeof keys);
    return answer_size;
}

size_t issuer_answer(const struct issuer *issuer, const struct endpoint *peer, uint8_t *datagram,
                     size_t size, uint64_t now_ms, uint8_t answer[AS_MAX_DATAGRAM])
{
    uint32_t now = (uint32_t)(now_ms / 1000);
    struct span site = SPAN_OF(issuer->policy->site);
    const struct as_hello *hello = (const struct as_hello *)datagram;
    struct as_request *request = (struct as_request *)datagram;
    switch (as_attest_type_of(datagram, size)) {
    case AS_HELLO:
        if (size < sizeof *hello || !span_equal(SPAN_OF(hello->site), site))
            return 0;
        return challenge(issuer, peer, hello, now, (struct as_challenge *)answer);
    case AS_REQUEST:
        /* No public-key work until the cookie shows that the peer's address is its own. */
        if (size < sizeof *request || !span_equal(SPAN_OF(request->site), site) ||
            !cookie_holds(issuer, peer, &request->cookie, now))
            return 0;
        return decide(issuer, peer, request, size, now_ms, answer);
    default:
        return 0;
    }
}
