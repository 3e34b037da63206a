#include "lib/evidence/credential.h"

#include <openssl/core_names.h>
#include <openssl/kdf.h>
#include <openssl/rsa.h>
#include <string.h>

enum {
    EK_BITS = 2048,
};

/* A TPM2B_DIGEST. */
struct sized_hash {
    as_be16 size;
    struct as_hash hash;
};

static struct sized_hash sized(const struct as_hash *hash)
{
    struct sized_hash result = {.hash = *hash};
    as_put16(&result.size, sizeof *hash);
    return result;
}

/* The TPM's KDFa is SP 800-108 in counter mode. OpenSSL only reads its parameters. */
static void kdfa(const struct as_hash *seed, const char *label, struct span context, uint8_t *key,
                 size_t size)
{
    char mac[] = "HMAC", digest[] = "SHA256";
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_MAC, mac, 0),
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, digest, 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)seed, sizeof *seed),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)label, strlen(label)),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)context.data, context.size),
        OSSL_PARAM_END};
    EVP_KDF *kdf = EVP_KDF_fetch(NULL, "KBKDF", NULL);
    EVP_KDF_CTX *state = EVP_KDF_CTX_new(kdf);
    crypto_require(state && EVP_KDF_derive(state, key, size, parameters) > 0, "KDFa");
    EVP_KDF_CTX_free(state);
    EVP_KDF_free(kdf);
}

static bool encrypt_seed(EVP_PKEY *ek, const struct as_hash *seed, uint8_t out[EK_BITS / 8])
{
    char padding[] = "oaep", digest[] = "SHA256", label[] = "IDENTITY";
    OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_ASYM_CIPHER_PARAM_PAD_MODE, padding, 0),
        OSSL_PARAM_construct_utf8_string(OSSL_ASYM_CIPHER_PARAM_OAEP_DIGEST, digest, 0),
        OSSL_PARAM_construct_octet_string(OSSL_ASYM_CIPHER_PARAM_OAEP_LABEL, label, sizeof label),
        OSSL_PARAM_END};
    size_t size = EK_BITS / 8;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(ek, NULL);
    bool ok = context && EVP_PKEY_encrypt_init_ex(context, parameters) == 1 &&
              EVP_PKEY_encrypt(context, out, &size, seed->bytes, sizeof *seed) == 1;
    EVP_PKEY_CTX_free(context);
    return ok;
}

static void encrypt_secret(const uint8_t key[AS_KEY_SIZE], struct sized_hash *secret)
{
    static const uint8_t zero_iv[16];
    int size;
    EVP_CIPHER_CTX *cfb = EVP_CIPHER_CTX_new();
    crypto_require(
        cfb && EVP_EncryptInit(cfb, EVP_aes_128_cfb128(), key, zero_iv) &&
            EVP_EncryptUpdate(cfb, (uint8_t *)secret, &size, (uint8_t *)secret, sizeof *secret),
        "AES-CFB");
    EVP_CIPHER_CTX_free(cfb);
}

bool credential_make(EVP_PKEY *ek, const struct ak_name *name, const struct as_hash *secret,
                     struct writer *out, struct error *error)
{
    if (!EVP_PKEY_is_a(ek, "RSA") || EVP_PKEY_get_bits(ek) != EK_BITS)
        return fail(error, "the EK must be the TPM's RSA-%d one", EK_BITS);
    struct {
        struct as_hash seed, integrity;
        uint8_t storage[AS_KEY_SIZE];
    } keys;
    random_fill(&keys.seed, sizeof keys.seed);
    kdfa(&keys.seed, "STORAGE", SPAN_OF(*name), keys.storage, sizeof keys.storage);
    kdfa(&keys.seed, "INTEGRITY", (struct span){keys.storage, 0}, keys.integrity.bytes,
         sizeof keys.integrity);

    struct {
        struct sized_hash secret;
        struct ak_name name;
    } covered = {sized(secret), *name};
    encrypt_secret(keys.storage, &covered.secret);
    struct as_hash mac = keyed_hash_of(&keys.integrity, SPAN_OF(covered));
    struct sized_hash blob[] = {sized(&mac), covered.secret};

    uint8_t encrypted_seed[EK_BITS / 8];
    bool ok = encrypt_seed(ek, &keys.seed, encrypted_seed);
    OPENSSL_cleanse(&keys, sizeof keys);
    if (!ok)
        return crypto_fail(error, "cannot encrypt to the EK");
    write_field(out, SPAN_OF(blob));
    write_field(out, SPAN_OF(encrypted_seed));
    return true;
}
