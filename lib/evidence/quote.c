#include "lib/evidence/quote.h"

#include <tss2/tss2_mu.h>

#define SPAN_OF_TPM2B(value) ((struct span){(value).buffer, (value).size})

static bool check_signature(const struct quote *quote, EVP_PKEY *ak, struct error *error)
{
    TPMT_SIGNATURE signature = {0};
    size_t used = 0;
    if (Tss2_MU_TPMT_SIGNATURE_Unmarshal(quote->signature.data, quote->signature.size, &used,
                                         &signature) ||
        used != quote->signature.size)
        return fail(error, "the quote's signature is malformed");
    const TPMS_SIGNATURE_ECDSA *ecdsa = &signature.signature.ecdsa;
    if (signature.sigAlg != TPM2_ALG_ECDSA || ecdsa->hash != TPM2_ALG_SHA256)
        return fail(error, "the quote must be signed with ECDSA and SHA-256");
    struct as_hash digest = hash_of(NULL, quote->attest);
    return key_verify_ecdsa(ak, SPAN_OF(digest), SPAN_OF_TPM2B(ecdsa->signatureR),
                            SPAN_OF_TPM2B(ecdsa->signatureS)) ||
           fail(error, "the quote is not signed by the AK");
}

/* A TPM that lacks the bank quotes nothing from it and reports no error, so this must be exact. */
static bool selects(const TPML_PCR_SELECTION *selection, uint32_t pcrs)
{
    if (selection->count != 1)
        return selection->count == 0 && pcrs == 0;
    const TPMS_PCR_SELECTION *bank = selection->pcrSelections;
    uint32_t selected = 0;
    for (unsigned i = 0; i < bank->sizeofSelect && i < sizeof selected; i++)
        selected |= (uint32_t)bank->pcrSelect[i] << 8 * i;
    return bank->hash == TPM2_ALG_SHA256 && selected == pcrs;
}

bool quote_verify(const struct quote *quote, EVP_PKEY *ak, struct span nonce, uint32_t pcrs,
                  struct error *error)
{
    if (!check_signature(quote, ak, error))
        return false;

    /* An AK signs outside data too, if it does not begin with the magic; and the TPM signs other
     * reports than quotes. */
    TPMS_ATTEST attest = {0};
    size_t used = 0;
    if (Tss2_MU_TPMS_ATTEST_Unmarshal(quote->attest.data, quote->attest.size, &used, &attest) ||
        used != quote->attest.size || attest.magic != TPM2_GENERATED_VALUE ||
        attest.type != TPM2_ST_ATTEST_QUOTE)
        return fail(error, "what the AK signed is not a TPM's quote");
    if (!span_equal(SPAN_OF_TPM2B(attest.extraData), nonce))
        return fail(error, "the quote was made for another request");

    const TPMS_QUOTE_INFO *info = &attest.attested.quote;
    if (!selects(&info->pcrSelect, pcrs))
        return fail(error, "the quote does not cover the SHA-256 PCRs that were asked for");
    struct as_hash digest = hash_of(NULL, quote->values);
    if (quote->values.size != sizeof digest * (size_t)__builtin_popcount(pcrs) ||
        !span_equal(SPAN_OF_TPM2B(info->pcrDigest), SPAN_OF(digest)))
        return fail(error, "the PCR values are not those that were quoted");
    return true;
}
