/* The portable engine: OpenSSL, one packet at a time. It is also the benchmark's baseline. */
#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "filter/mac/mac.h"
#include "lib/crypto/hash.h"

static bool usable(void)
{
    return true;
}

static void encrypt_with(struct mac_cipher *cipher, const struct mac_key *key, const uint8_t *in,
                         uint8_t *out, size_t size)
{
    bool first = !cipher->context;
    if (first)
        cipher->context = EVP_CIPHER_CTX_new();
    if (first || CRYPTO_memcmp(&cipher->key, key->round, MAC_BLOCK) != 0) {
        cipher->key = key->round[0];
        crypto_require(cipher->context &&
                           EVP_EncryptInit_ex(cipher->context, first ? EVP_aes_128_ecb() : NULL,
                                              NULL, cipher->key.bytes, NULL),
                       "setting an AES key");
    }
    int done;
    crypto_require(EVP_EncryptUpdate(cipher->context, out, &done, in, (int)size), "AES");
}

static void encrypt_blocks(struct mac *mac, const struct mac_key *key, struct mac_block *blocks,
                           size_t count)
{
    encrypt_with(&mac->hash, key, (uint8_t *)blocks, (uint8_t *)blocks, count * MAC_BLOCK);
}

static EVP_MAC_CTX *new_cmac(void)
{
    char cipher[] = "AES-128-CBC";
    OSSL_PARAM parameters[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_CIPHER, cipher, 0),
                               OSSL_PARAM_END};
    EVP_MAC *algorithm = EVP_MAC_fetch(NULL, "CMAC", NULL);
    EVP_MAC_CTX *cmac = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
    crypto_require(cmac && EVP_MAC_CTX_set_params(cmac, parameters), "setting up CMAC");
    EVP_MAC_free(algorithm);
    return cmac;
}

static void tag_jobs(struct mac *mac, struct mac_jobs *jobs, size_t count, struct mac_block *tags)
{
    uint8_t sender_key[AS_KEY_SIZE];
    if (!mac->cmac)
        mac->cmac = new_cmac();
    for (size_t i = 0; i < count; i++) {
        encrypt_with(&mac->derive, jobs->keys[i], jobs->tokens[i].bytes, sender_key,
                     sizeof sender_key);
        __builtin_prefetch(jobs->wanted[i], 1);
        crypto_require(EVP_MAC_init(mac->cmac, sender_key, sizeof sender_key, NULL) &&
                           EVP_MAC_update(mac->cmac, (const uint8_t *)&jobs->headers[i],
                                          sizeof *jobs->headers) &&
                           EVP_MAC_update(mac->cmac, jobs->payloads[i], jobs->sizes[i]) &&
                           EVP_MAC_final(mac->cmac, tags[i].bytes, NULL, MAC_BLOCK),
                       "CMAC");
    }
    OPENSSL_cleanse(sender_key, sizeof sender_key);
}

const struct mac_engine mac_openssl = {"openssl", usable, encrypt_blocks, tag_jobs};
