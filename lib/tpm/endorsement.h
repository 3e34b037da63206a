/* The TPM's endorsement keys and their certificates, where the TCG's EK Credential Profile puts
 * them. */
#ifndef LIB_TPM_ENDORSEMENT_H
#define LIB_TPM_ENDORSEMENT_H

#include "lib/evidence/ek_kind.h"
#include "lib/tpm/tpm.h"

enum {
    EK_PLACES = 5, /* each has one kind of key; RSA's usual one is first */
    EK_MAX_CERTIFICATES = 12 << 10,
};

/* Bit N: there is a certificate at place N. Fails if there is none. */
bool tpm_find_eks(struct tpm *tpm, unsigned *places, struct error *error);

/* Writes it, and then the intermediates that the chip holds. */
bool tpm_read_ek_certificate(struct tpm *tpm, size_t place, struct writer *out,
                             struct error *error);
bool tpm_load_ek(struct tpm *tpm, size_t place, struct tpm_key *ek, struct error *error);

bool tpm_activate(struct tpm *tpm, size_t place, const struct tpm_key *ek, const struct tpm_key *ak,
                  struct span blob, struct span encrypted_seed, struct as_hash *secret,
                  struct error *error);

#endif
