/* Endorsement key certificates: a maker's word that a key lives in one of its TPMs. */
#ifndef LIB_EVIDENCE_EK_H
#define LIB_EVIDENCE_EK_H

#include <openssl/x509.h>
#include <time.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

struct ek_trust {
    X509_STORE *roots;
    size_t root_count;
    STACK_OF(X509) * intermediates; /* helpers in building a chain, and not trusted */
};

/* Both files are PEM. `intermediates` may be NULL. */
bool ek_trust_load(struct ek_trust *trust, const char *roots, const char *intermediates,
                   struct error *error);
void ek_trust_free(struct ek_trust *trust);

/* Checks a certificate as a TPM stores it, padding and all, and returns its key. NULL on refusal.
 */
EVP_PKEY *ek_verify(const struct ek_trust *trust, struct span der, time_t now, struct error *error);

#endif
