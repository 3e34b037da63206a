#include "lib/crypto/hash.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"

bool crypto_fail(struct error *error, const char *doing)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    error_set(error, "%s%s%s", doing, reason ? ": " : "", reason ? reason : "");
    ERR_clear_error();
    return false;
}

void crypto_require(bool ok, const char *doing)
{
    struct error error;
    if (ok)
        return;
    crypto_fail(&error, doing);
    log_error("OpenSSL failed at %s", error.text);
    exit(EXIT_FAILURE);
}

struct as_hash hash_of(const char *label, struct span bytes)
{
    struct as_hash hash;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    crypto_require(context && EVP_DigestInit(context, EVP_sha256()) &&
                       (!label || EVP_DigestUpdate(context, label, strlen(label) + 1)) &&
                       EVP_DigestUpdate(context, bytes.data, bytes.size) &&
                       EVP_DigestFinal(context, hash.bytes, NULL),
                   "SHA-256");
    EVP_MD_CTX_free(context);
    return hash;
}

struct as_hash keyed_hash_of(const struct as_hash *key, struct span bytes)
{
    struct as_hash hash;
    crypto_require(HMAC(EVP_sha256(), key, sizeof *key, bytes.data, bytes.size, hash.bytes, NULL) !=
                       NULL,
                   "HMAC");
    return hash;
}

void random_fill(void *out, size_t size)
{
    crypto_require(RAND_bytes(out, (int)size) == 1, "making random bytes");
}
