#include "lib/evidence/ek.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/crypto/hash.h"

#define OID_EK_CERTIFICATE "2.23.133.8.1" /* tcg-kp-EKCertificate */

static bool read_certificates(const char *path, STACK_OF(X509) * list, struct error *error)
{
    struct contents pem;
    if (!file_read_text(path, &pem, error))
        return false;
    BIO *bio = BIO_new_mem_buf(pem.data, (int)pem.size);
    for (X509 *certificate; (certificate = PEM_read_bio_X509(bio, NULL, NULL, NULL));)
        crypto_require(sk_X509_push(list, certificate), "listing certificates");
    bool ended = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    if (!ended) {
        crypto_fail(error, "not a PEM certificate");
        error_wrap(error, "%s: certificate %d", path, sk_X509_num(list) + 1);
    }
    ERR_clear_error();
    BIO_free(bio);
    contents_free(&pem);
    return ended;
}

bool ek_trust_load(struct ek_trust *trust, const char *roots, const char *intermediates,
                   struct error *error)
{
    *trust = (struct ek_trust){.roots = X509_STORE_new(), .intermediates = sk_X509_new_null()};
    STACK_OF(X509) *list = sk_X509_new_null();
    crypto_require(trust->roots && trust->intermediates && list, "making a certificate store");
    bool ok = read_certificates(roots, list, error) &&
              (!intermediates || read_certificates(intermediates, trust->intermediates, error));
    for (int i = 0; i < sk_X509_num(list); i++)
        trust->root_count += X509_STORE_add_cert(trust->roots, sk_X509_value(list, i)) == 1;
    sk_X509_pop_free(list, X509_free);
    if (!ok)
        ek_trust_free(trust);
    return ok;
}

void ek_trust_free(struct ek_trust *trust)
{
    X509_STORE_free(trust->roots);
    sk_X509_pop_free(trust->intermediates, X509_free);
    *trust = (struct ek_trust){0};
}

static bool check_chain(const struct ek_trust *trust, X509 *certificate, time_t now,
                        struct error *error)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    crypto_require(
        context && X509_STORE_CTX_init(context, trust->roots, certificate, trust->intermediates),
        "checking a chain");
    X509_STORE_CTX_set_time(context, 0, now);
    /* An operator may trust one of a maker's issuing CAs without trusting its root. */
    X509_STORE_CTX_set_flags(context, X509_V_FLAG_PARTIAL_CHAIN);
    char issuer[200];
    bool ok = X509_verify_cert(context) == 1 ||
              fail(error, "the EK certificate is not from a trusted maker: %s; its issuer is %s",
                   X509_verify_cert_error_string(X509_STORE_CTX_get_error(context)),
                   X509_NAME_oneline(X509_get_issuer_name(certificate), issuer, sizeof issuer));
    X509_STORE_CTX_free(context);
    return ok;
}

/* A maker's CA may certify other things too, whose keys are not bound to a TPM. Many EK
 * certificates name no purpose, but one that names any must name this. */
static bool check_purpose(X509 *certificate, struct error *error)
{
    EXTENDED_KEY_USAGE *purposes = X509_get_ext_d2i(certificate, NID_ext_key_usage, NULL, NULL);
    bool fits = !purposes;
    for (int i = 0; i < sk_ASN1_OBJECT_num(purposes); i++) {
        char oid[64];
        OBJ_obj2txt(oid, sizeof oid, sk_ASN1_OBJECT_value(purposes, i), 1);
        fits |= strcmp(oid, OID_EK_CERTIFICATE) == 0;
    }
    EXTENDED_KEY_USAGE_free(purposes);
    return (fits && !(X509_get_extension_flags(certificate) & EXFLAG_CA)) ||
           fail(error, "the certificate is not for an endorsement key");
}

EVP_PKEY *ek_verify(const struct ek_trust *trust, struct span der, time_t now, struct error *error)
{
    EVP_PKEY *key = NULL;
    X509 *certificate = d2i_X509(NULL, &der.data, (long)der.size);
    if (!certificate) {
        error_set(error, "the EK certificate is not X.509");
    } else if (check_chain(trust, certificate, now, error) && check_purpose(certificate, error)) {
        key = X509_get_pubkey(certificate);
        if (!key)
            error_set(error, "the EK certificate's key is of an unknown kind");
    }
    X509_free(certificate);
    ERR_clear_error();
    return key;
}
