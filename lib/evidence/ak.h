/* Attestation keys, from their TPMT_PUBLIC. */
#ifndef LIB_EVIDENCE_AK_H
#define LIB_EVIDENCE_AK_H

#include <tss2/tss2_tpm2_types.h>

#include "lib/crypto/keys.h"

/* Such a key was made in its TPM, cannot leave it, and signs only what the TPM itself reports. */
#define AK_ATTRIBUTES                                                           \
    (TPMA_OBJECT_RESTRICTED | TPMA_OBJECT_SIGN_ENCRYPT | TPMA_OBJECT_FIXEDTPM | \
     TPMA_OBJECT_FIXEDPARENT | TPMA_OBJECT_SENSITIVEDATAORIGIN)

/* A TPM's name for a key: the hash algorithm, and the hash of its TPMT_PUBLIC. */
struct ak_name {
    as_be16 algorithm;
    struct as_hash hash;
};

/* Takes a key of any kind that has AK_ATTRIBUTES. */
bool ak_unmarshal(struct span public_area, TPMT_PUBLIC *area, struct error *error);
/* Pads a TPM's coordinates. False if they are longer. */
bool ak_point_of(const TPMS_ECC_POINT *given, uint8_t x[32], uint8_t y[32]);

/* Takes a P-256 key, or an RSA key of 2048 bits or more, with AK_ATTRIBUTES. NULL on refusal. */
EVP_PKEY *ak_read(struct span public_area, struct error *error);
/* The same, faster, and as key_borrow() gives it. */
EVP_PKEY *ak_borrow(struct span public_area, struct error *error);

/* For a key that ak_read() took. */
struct ak_name ak_name_of(struct span public_area);

#endif
