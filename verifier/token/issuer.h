/* The verifier's decisions: a datagram and a time go in, and an answer comes out. It keeps nothing
 * for any client. */
#ifndef VERIFIER_TOKEN_ISSUER_H
#define VERIFIER_TOKEN_ISSUER_H

#include "lib/crypto/keys.h"
#include "lib/policy/policy.h"
#include "lib/token/keyring.h"

struct issuer {
    const struct policy *policy;
    const struct verifier_key *key;
    EVP_PKEY *identity;
    uint32_t token_seconds;
    /* Set by issuer_start(). */
    EVP_PKEY *ca;
    struct as_public_key public_key;
    struct as_hash cookie_key;
};

/* Fails if the policy does not list the identity. */
bool issuer_start(struct issuer *issuer, struct error *error);
void issuer_stop(struct issuer *issuer);

/* Returns the size of the answer: 0 for none, and never more than `size`. May overwrite the
 * datagram. */
size_t issuer_answer(const struct issuer *issuer, const struct endpoint *peer, uint8_t *datagram,
                     size_t size, uint64_t now_ms, uint8_t answer[AS_MAX_DATAGRAM]);

#endif
