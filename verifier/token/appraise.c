#include "verifier/token/appraise.h"

#include <string.h>

#include "lib/evidence/ak.h"
#include "lib/evidence/quote.h"
#include "lib/token/certificate.h"

static bool is_revoked(const struct policy *policy, uint64_t sender)
{
    for (size_t i = 0; i < policy->revoked_count; i++)
        if (policy->revoked[i] == sender)
            return true;
    return false;
}

/* `values` has one hash for each bit of `quoted`. */
static bool boot_matches(const struct boot *boot, uint32_t quoted, const struct as_hash *values)
{
    for (; quoted; quoted &= quoted - 1, values++) {
        int index = __builtin_ctz(quoted);
        if (boot->pcrs >> index & 1 && memcmp(values, &boot->values[index], sizeof *values) != 0)
            return false;
    }
    return true;
}

static bool check_boot(const struct policy *policy, struct span values, struct error *error)
{
    for (size_t i = 0; i < policy->boot_count; i++)
        if (boot_matches(&policy->boots[i], policy->quoted_pcrs,
                         (const struct as_hash *)values.data))
            return true;
    return fail(error, "the policy does not allow this machine's boot");
}

bool appraise(const struct policy *policy, EVP_PKEY *ca, const struct as_binding *binding,
              struct span evidence, uint32_t now, struct appraisal *appraisal, struct error *error)
{
    struct reader reader = {.rest = evidence};
    uint8_t tier;
    *appraisal = (struct appraisal){0};
    read_copy(&reader, &tier, sizeof tier);
    struct span certificate_bytes = read_field(&reader);
    struct quote quote;
    quote.attest = read_field(&reader);
    quote.signature = read_field(&reader);
    quote.values = read_field(&reader);
    if (!read_finished(&reader))
        return fail(error, "the evidence is malformed");
    if (policy->expiry <= now)
        return fail(error, "the verifier's copy of the policy has expired");
    if (tier != AS_TIER_PROCESS)
        return fail(error, "this verifier issues tokens of the process tier only");

    struct certificate certificate;
    appraisal->bad_certificate =
        !certificate_read(&certificate, certificate_bytes, ca, &policy->site, now, error);
    if (appraisal->bad_certificate)
        return false;
    if (is_revoked(policy, certificate.sender))
        return fail(error, "the site has revoked this sender");

    struct as_hash nonce = hash_of(AS_LABEL_BINDING, SPAN_OF(*binding));
    EVP_PKEY *ak = ak_read(certificate.ak, error);
    bool ok = ak && quote_verify(&quote, ak, SPAN_OF(nonce), policy->quoted_pcrs, error) &&
              check_boot(policy, quote.values, error);
    EVP_PKEY_free(ak);
    *appraisal = (struct appraisal){certificate.sender, certificate.expiry, .tier = tier};
    return ok;
}
