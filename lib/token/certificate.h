/* The AK certificate of <assayer/enrol.h>: the Privacy CA's word that an attestation key lives in
 * a genuine TPM, and is that TPM's only one for a site. */
#ifndef LIB_TOKEN_CERTIFICATE_H
#define LIB_TOKEN_CERTIFICATE_H

#include <assayer/enrol.h>

#include "lib/crypto/keys.h"

struct certificate {
    struct as_hash site;
    uint32_t expiry;
    struct span ak;  /* its TPMT_PUBLIC */
    uint64_t sender; /* set by both functions */
    uint8_t flags;
    bool is_named; /* a struct as_naming follows it */
    struct as_machine machine;
};

/* Of the TPM whose EK has this hash. Nobody who lacks that can link it to another site's. */
struct as_machine certificate_machine_of(const struct as_hash *site, const struct as_hash *ek);

void certificate_write(struct writer *out, struct certificate *certificate, EVP_PKEY *ca);

/* Checks the CA's signature, the site and the expiry. `ak` then points into `bytes`. */
bool certificate_read(struct certificate *certificate, struct span bytes, EVP_PKEY *ca,
                      const struct as_hash *site, uint32_t now, struct error *error);

#endif
