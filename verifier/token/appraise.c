#include "verifier/token/appraise.h"

#include <string.h>

#include "lib/evidence/ak.h"
#include "lib/evidence/launch.h"
#include "lib/evidence/quote.h"
#include "lib/token/certificate.h"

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

static bool is_listed(const struct boot_list *list, uint32_t quoted, const struct as_hash *values)
{
    for (size_t i = 0; i < list->count; i++)
        if (boot_matches(&list->items[i], quoted, values))
            return true;
    return false;
}

static bool check_boot(const struct policy *policy, const struct quote *quote, EVP_PKEY *ak,
                       struct as_hash binding, struct error *error)
{
    return quote_verify(quote, ak, SPAN_OF(binding), policy->quoted_pcrs, error) &&
           (is_listed(&policy->boots, policy->quoted_pcrs, (const void *)quote->values.data) ||
            fail(error, "the policy does not allow this machine's boot"));
}

/* The guest chooses a quote's nonce, so only the PCR shows whose key the request has. */
static bool check_launch(const struct policy *policy, const struct quote *quote, EVP_PKEY *ak,
                         struct as_hash binding, struct error *error)
{
    if (!quote_verify(quote, ak, SPAN_OF(binding), AS_MINIVISOR_PCRS, error))
        return false;
    const struct as_hash *values = (const void *)quote->values.data;
    if (!is_listed(&policy->launches, AS_MINIVISOR_PCRS, values))
        return fail(error, "the policy does not name the MiniVisor that this machine launched");
    struct as_hash bound = launch_binding_pcr(AS_MODULE_TRAFFIC, binding);
    return span_equal(SPAN_OF(values[__builtin_popcount(AS_LAUNCH_PCRS)]), SPAN_OF(bound)) ||
           fail(error, "the key in the request is not the one that MiniVisor made last");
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
    if (tier != AS_TIER_PROCESS && tier != AS_TIER_MINIVISOR)
        return fail(error, "this verifier knows no tier %u", tier);

    struct certificate certificate;
    appraisal->bad_certificate =
        !certificate_read(&certificate, certificate_bytes, ca, &policy->site, now, error);
    if (appraisal->bad_certificate)
        return false;
    if (policy_revokes(policy, certificate.sender))
        return fail(error, "the site has revoked this sender");

    struct as_hash nonce = hash_of(AS_LABEL_BINDING, SPAN_OF(*binding));
    EVP_PKEY *ak = ak_read(certificate.ak, error);
    bool ok = ak && (tier == AS_TIER_MINIVISOR ? check_launch : check_boot)(policy, &quote, ak,
                                                                            nonce, error);
    EVP_PKEY_free(ak);
    *appraisal = (struct appraisal){certificate.sender, certificate.expiry, .tier = tier};
    return ok;
}
