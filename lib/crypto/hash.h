#ifndef LIB_CRYPTO_HASH_H
#define LIB_CRYPTO_HASH_H

#include <assayer/attest.h>
#include <openssl/types.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

/* SHA-256. A label, unless NULL, goes first with its terminator. */
struct as_hash hash_of(const char *label, struct span bytes);

/* The same of bytes that come in parts. hash_end() frees the context. */
EVP_MD_CTX *hash_begin(const char *label);
void hash_add(EVP_MD_CTX *context, struct span bytes);
struct as_hash hash_end(EVP_MD_CTX *context);

/* HMAC-SHA256. */
struct as_hash keyed_hash_of(const struct as_hash *key, struct span bytes);

void random_fill(void *out, size_t size);
uint64_t random_word(void);

/* For an OpenSSL call that only a broken library or a lack of memory can fail: ends the program
 * unless `ok`. */
void crypto_require(bool ok, const char *doing);

/* Sets the error to `doing` and OpenSSL's reason, and clears OpenSSL's queue. Returns false. */
bool crypto_fail(struct error *error, const char *doing);

#endif
