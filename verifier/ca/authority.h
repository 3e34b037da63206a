/* The Privacy CA's decisions, for one enrolment at a time. */
#ifndef VERIFIER_CA_AUTHORITY_H
#define VERIFIER_CA_AUTHORITY_H

#include "lib/crypto/keys.h"
#include "lib/evidence/ek.h"
#include "verifier/ca/registry.h"

struct authority {
    struct as_hash site;
    EVP_PKEY *key;
    struct ek_trust makers;
    sqlite3 *registry;
    uint32_t certificate_seconds;
};

/* Begins as all zero. */
struct enrolment {
    enum {
        AWAITS_APPLICATION,
        AWAITS_PROOF,
        ENROLMENT_OVER,
    } stage;
    struct registration claim;
    struct as_hash secret;
    uint8_t ak[AS_MAX_CERTIFICATE / 2];
    size_t ak_size;
};

/* Writes the body of the answer to one message, and returns the answer's type. */
enum as_enrol_type authority_answer(const struct authority *authority, struct enrolment *enrolment,
                                    const struct as_enrol_header *header, struct span body,
                                    uint32_t now, struct writer *answer);

#endif
