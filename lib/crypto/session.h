/* The keys and the encryption of the exchange in <assayer/attest.h>. */
#ifndef LIB_CRYPTO_SESSION_H
#define LIB_CRYPTO_SESSION_H

#include "lib/crypto/keys.h"

/* The verifier's side of the key agreement. False if the module's key is not a point. */
bool session_derive(EVP_PKEY *verifier, const struct as_binding *binding,
                    struct as_session_keys *keys);

/* Both work in place on a message of `size` bytes that has a struct as_seal at `seal_at`: what is
 * before the seal is authenticated, and what is after it is encrypted too. */
void session_seal(const uint8_t key[AS_KEY_SIZE], void *message, size_t seal_at, size_t size);
bool session_open(const uint8_t key[AS_KEY_SIZE], void *message, size_t seal_at, size_t size);

/* The same from either side: with one's own private key, and the other's public one. */
bool session_agree(EVP_PKEY *own, const struct as_public_key *other,
                   const struct as_binding *binding, struct as_session_keys *keys);

#endif
