/* The endhost's TPM 2.0, through tpm2-tss. Nothing is stored in the TPM: each key is derived again
 * when it is needed, and flushed after use. */
#ifndef LIB_TPM_TPM_H
#define LIB_TPM_TPM_H

#include <assayer/enrol.h>
#include <pthread.h>
#include <tss2/tss2_esys.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

struct tpm {
    TSS2_TCTI_CONTEXT *transport;
    ESYS_CONTEXT *esys;
    const char *tcti;
    pthread_mutex_t turn;
};

struct tpm_key {
    ESYS_TR handle;
    uint8_t public_area[sizeof(TPMT_PUBLIC)]; /* marshalled */
    size_t public_size;                       /* 0: not loaded */
};

/* `tcti` is a tpm2-tss transport, such as "device:/dev/tpmrm0", and must outlast it. */
bool tpm_open(struct tpm *tpm, const char *tcti, struct error *error);
void tpm_close(struct tpm *tpm);

/* Around all from a key's load to its unload, where threads share the TPM. tpm2-tss refuses every
 * command after one that was cut short, so a turn begins by connecting again if it must. */
void tpm_begin_turn(struct tpm *tpm);
void tpm_end_turn(struct tpm *tpm);

/* The RSA-2048 endorsement key. Its certificate is written as stored. */
bool tpm_read_ek_certificate(struct tpm *tpm, struct writer *out, struct error *error);
bool tpm_load_ek(struct tpm *tpm, struct tpm_key *ek, struct error *error);

/* The same site and seed always give the same key. Any other gives one that cannot be linked. */
bool tpm_load_ak(struct tpm *tpm, const struct as_hash *site, const struct as_ak_seed *seed,
                 struct tpm_key *ak, struct error *error);
void tpm_unload(struct tpm *tpm, struct tpm_key *key);

/* The parent of what is sealed: the same each time, until the TPM is cleared. */
bool tpm_load_storage_key(struct tpm *tpm, struct tpm_key *key, struct error *error);

/* Unloads a key into memory, from which it comes back faster than it is made. Esys_Free() frees
 * that. Its public area stays. */
bool tpm_park(struct tpm *tpm, const struct tpm_key *key, TPMS_CONTEXT **parked,
              struct error *error);
bool tpm_unpark(struct tpm *tpm, const TPMS_CONTEXT *parked, struct tpm_key *key,
                struct error *error);

bool tpm_activate(struct tpm *tpm, const struct tpm_key *ek, const struct tpm_key *ak,
                  struct span blob, struct span encrypted_seed, struct as_hash *secret,
                  struct error *error);

/* Quotes the SHA-256 PCRs in the mask. Writes three fields: TPMS_ATTEST, TPMT_SIGNATURE, values. */
bool tpm_quote(struct tpm *tpm, const struct tpm_key *ak, const struct as_hash *nonce,
               uint32_t pcrs, struct writer *out, struct error *error);

/* For the other files here. */

#define NO_SESSIONS ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE
#define NO_PASSWORD ESYS_TR_PASSWORD, ESYS_TR_NONE, ESYS_TR_NONE

bool tpm_succeeded(TSS2_RC code, const char *doing, struct error *error);

#endif
