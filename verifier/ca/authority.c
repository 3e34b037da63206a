#include "verifier/ca/authority.h"

#include <string.h>

#include "lib/base/log.h"
#include "lib/evidence/credential.h"
#include "lib/token/certificate.h"

static struct as_hash hash_of_key(const EVP_PKEY *key)
{
    uint8_t *der = NULL;
    int size = i2d_PUBKEY(key, &der);
    crypto_require(size > 0, "encoding an EK");
    struct as_hash hash = hash_of(NULL, (struct span){der, (size_t)size});
    OPENSSL_free(der);
    return hash;
}

/* The EK is taken from its certificate, and the AK's name is computed: the applicant's word counts
 * for neither. */
static bool take_application(const struct authority *authority, struct enrolment *enrolment,
                             struct span body, uint32_t now, struct writer *answer,
                             struct error *error)
{
    struct registration *claim = &enrolment->claim;
    struct reader reader = {.rest = body};
    read_copy(&reader, &claim->site, sizeof claim->site);
    read_copy(&reader, &claim->seed, sizeof claim->seed);
    struct span ak = read_field(&reader), ek_certificate = read_field(&reader);
    if (!read_finished(&reader) || ak.size > sizeof enrolment->ak)
        return fail(error, "the application is malformed");
    if (!span_equal(SPAN_OF(claim->site), SPAN_OF(authority->site)))
        return fail(error, "this CA serves another site");
    EVP_PKEY *ak_key = ak_read(ak, error);
    EVP_PKEY *ek = ak_key ? ek_verify(&authority->makers, ek_certificate, now, error) : NULL;
    EVP_PKEY_free(ak_key);
    if (!ek)
        return false;

    struct ak_name name = ak_name_of(ak);
    claim->ek = hash_of_key(ek);
    claim->ak = name.hash;
    memcpy(enrolment->ak, ak.data, ak.size);
    enrolment->ak_size = ak.size;
    random_fill(&enrolment->secret, sizeof enrolment->secret);
    bool ok = credential_make(ek, &name, &enrolment->secret, answer, error);
    EVP_PKEY_free(ek);
    return ok;
}

static enum as_enrol_type take_proof(const struct authority *authority, struct enrolment *enrolment,
                                     struct span proof, uint32_t now, struct writer *answer,
                                     struct error *error)
{
    if (proof.size != sizeof enrolment->secret ||
        CRYPTO_memcmp(proof.data, &enrolment->secret, proof.size) != 0) {
        error_set(error, "the credential was not activated by the EK's TPM");
        return AS_DENIAL;
    }
    struct registration holder;
    enrolment->claim.expiry = now + authority->certificate_seconds;
    if (!registry_claim(authority->registry, &enrolment->claim, now, &holder, error))
        return AS_DENIAL;
    if (!span_equal(SPAN_OF(holder.ak), SPAN_OF(enrolment->claim.ak))) {
        write_span(answer, SPAN_OF(holder.seed));
        return AS_RECALL;
    }
    /* A repeat gets the same signed part, and so the same sender id. */
    struct certificate certificate = {
        .site = holder.site, .expiry = holder.expiry, .ak = {enrolment->ak, enrolment->ak_size}};
    certificate_write(answer, &certificate, authority->key);
    log_info("certified an attestation key");
    return AS_CERTIFICATE;
}

enum as_enrol_type authority_answer(const struct authority *authority, struct enrolment *enrolment,
                                    const struct as_enrol_header *header, struct span body,
                                    uint32_t now, struct writer *answer)
{
    struct error error;
    enum as_enrol_type type = AS_DENIAL;
    if (header->version != AS_ENROL_VERSION) {
        error_set(&error, "this CA speaks version %d only", AS_ENROL_VERSION);
    } else if (enrolment->stage == AWAITS_APPLICATION && header->type == AS_APPLICATION) {
        if (take_application(authority, enrolment, body, now, answer, &error)) {
            enrolment->stage = AWAITS_PROOF;
            return AS_CREDENTIAL;
        }
    } else if (enrolment->stage == AWAITS_PROOF && header->type == AS_PROOF) {
        type = take_proof(authority, enrolment, body, now, answer, &error);
    } else {
        error_set(&error, "a message came out of turn");
    }

    /* A secret gets one attempt. */
    explicit_bzero(enrolment, sizeof *enrolment);
    enrolment->stage = ENROLMENT_OVER;
    if (type == AS_DENIAL) {
        log_info("denied an enrolment: %s", error.text);
        write_span(answer, (struct span){(const uint8_t *)error.text, strlen(error.text)});
    }
    return type;
}
