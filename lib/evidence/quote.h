/* TPM quotes: an attestation key's signature over a nonce and a set of PCR values. */
#ifndef LIB_EVIDENCE_QUOTE_H
#define LIB_EVIDENCE_QUOTE_H

#include "lib/crypto/keys.h"

struct quote {
    struct span attest;    /* TPMS_ATTEST */
    struct span signature; /* TPMT_SIGNATURE */
    struct span values;    /* of the quoted PCRs, the lowest first */
};

/* Checks that `ak` quoted exactly the SHA-256 PCRs in the mask `pcrs`, with these values and this
 * nonce. */
bool quote_verify(const struct quote *quote, EVP_PKEY *ak, struct span nonce, uint32_t pcrs,
                  struct error *error);

#endif
