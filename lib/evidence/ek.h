/* Endorsement key certificates: a maker's word that a key lives in one of its TPMs. */
#ifndef LIB_EVIDENCE_EK_H
#define LIB_EVIDENCE_EK_H

#include <openssl/x509.h>
#include <time.h>

#include "lib/crypto/hash.h"
#include "lib/evidence/ek_kind.h"

struct ek_trust {
    X509_STORE *roots;
    size_t root_count;
    STACK_OF(X509) * intermediates; /* helpers in building a chain, and not trusted */
};

/* Both files are PEM. `intermediates` may be NULL. */
bool ek_trust_load(struct ek_trust *trust, const char *roots, const char *intermediates,
                   struct error *error);
void ek_trust_free(struct ek_trust *trust);

struct ek {
    EVP_PKEY *key; /* the caller's to free */
    enum ek_kind kind;
    char maker[9];   /* the TCG's id, such as "IFX", or in hexadecimal; empty if it names none */
    bool is_virtual; /* by its maker or its model */
};

/* Checks a certificate as a TPM stores it. It may be followed by padding, or by intermediates from
 * the chip, which help and are not trusted. */
bool ek_verify(const struct ek_trust *trust, struct span stored, time_t now, struct ek *ek,
               struct error *error);

/* Of its key, by which a CA knows the TPM. */
struct as_hash ek_hash_of(const struct ek *ek);

bool ek_is_certificate(struct span stored);

#endif
