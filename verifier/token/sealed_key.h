/* A verifier's private key: in PEM, or sealed to its TPM and to the software that that has
 * measured. */
#ifndef VERIFIER_TOKEN_SEALED_KEY_H
#define VERIFIER_TOKEN_SEALED_KEY_H

#include "lib/tpm/tpm.h"

bool identity_key_seal(const char *path, EVP_PKEY *key, struct tpm *tpm, struct selection pcrs,
                       struct error *error);

/* Only a sealed one needs the TPM. NULL on failure. */
EVP_PKEY *identity_key_load(const char *path, const char *tcti, struct error *error);

#endif
