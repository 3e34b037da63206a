/* Judges a request's evidence by the site's policy. */
#ifndef VERIFIER_TOKEN_APPRAISE_H
#define VERIFIER_TOKEN_APPRAISE_H

#include "lib/crypto/keys.h"
#include "lib/policy/policy.h"

struct appraisal {
    uint64_t sender;
    uint32_t expiry; /* of the AK certificate */
    uint8_t tier;
    bool bad_certificate; /* set on refusal too */
};

/* `evidence` is what follows a struct as_request, decrypted. The error is fit to send back. */
bool appraise(const struct policy *policy, EVP_PKEY *ca, const struct as_binding *binding,
              struct span evidence, uint32_t now, struct appraisal *appraisal, struct error *error);

#endif
