#include "minivisor/modules/traffic/traffic.h"

#include <assayer/limits.h>

#include "minivisor/modules/exchange.h"
#include "minivisor/modules/gcm.h"
#include "minivisor/wipe.h"

void traffic_init(struct traffic_module *module, const uint8_t seed[TRAFFIC_SEED_SIZE])
{
    wipe(module, sizeof *module);
    br_hmac_drbg_init(&module->random, &br_sha256_vtable, seed, TRAFFIC_SEED_SIZE);
}

static bool is_spare(const struct traffic_slot *slot, uint64_t now_ms)
{
    return now_ms >= slot->token_until_ms && now_ms >= slot->request.until_ms &&
           meter_has_decayed(&slot->meter, now_ms);
}

/* The owner's slot, or else a spare one made the owner's. */
static struct traffic_slot *slot_for(struct traffic_module *module,
                                     const struct as_public_key *owner, uint64_t now_ms)
{
    struct traffic_slot *spare = NULL;
    for (struct traffic_slot *slot = module->slots; slot < module->slots + TRAFFIC_SLOTS; slot++) {
        if (__builtin_memcmp(&slot->owner, owner, sizeof *owner) == 0)
            return slot;
        if (!spare && is_spare(slot, now_ms))
            spare = slot;
    }
    if (spare) {
        wipe(spare, sizeof *spare);
        spare->owner = *owner;
    }
    return spare;
}

enum as_call_status traffic_attest(struct traffic_module *module, const struct as_public_key *owner,
                                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                                   uint64_t now_ms, struct as_attest_answer *out)
{
    if (!exchange_voucher_holds(owner, voucher))
        return AS_CALL_BAD_VOUCHER;
    struct traffic_slot *slot = slot_for(module, owner, now_ms);
    if (!slot)
        return AS_CALL_NO_SLOT;
    module->in_use = true;
    /* A random start keeps clear of the nonces that were used before a restart. */
    if (slot->token_until_ms == 0)
        br_hmac_drbg_generate(&module->random, &slot->nonce, sizeof slot->nonce);
    struct as_binding binding = {*owner, voucher->vouched.verifier, .cookie = *cookie};
    struct as_session_keys keys;
    if (!exchange_begin(&module->random.vtable, &binding, &keys))
        return AS_CALL_BAD_VOUCHER;

    __builtin_memcpy(slot->request.key, keys.module, AS_KEY_SIZE);
    slot->request.until_ms = now_ms + AS_COOKIE_SECONDS * UINT64_C(1000);
    slot->request.voucher_expiry = as_get32(&voucher->vouched.expiry);
    out->slot = (uint8_t)(slot - module->slots);
    out->module = binding.module;
    out->binding = exchange_hash(&binding);
    __builtin_memcpy(out->agent_key, keys.agent, AS_KEY_SIZE);
    wipe(&keys, sizeof keys);
    return AS_CALL_OK;
}

static enum as_call_status commit(struct traffic_slot *slot, const struct as_granted *granted,
                                  uint64_t now_ms)
{
    uint32_t expiry = as_get32(&granted->token.expiry);
    uint64_t time_ms = as_get64(&granted->time), expiry_ms = expiry * UINT64_C(1000);
    if (expiry > slot->request.voucher_expiry)
        return AS_CALL_BAD_VOUCHER;
    if (granted->token.module != AS_MODULE_TRAFFIC || time_ms >= expiry_ms)
        return AS_CALL_BAD_GRANT;
    wipe(&slot->request, sizeof slot->request);
    slot->token = granted->token;
    cmac_init(&slot->cmac, granted->sender_key);
    slot->unix_offset_ms = time_ms - now_ms;
    slot->corrected_ms = 0;
    slot->token_until_ms = now_ms + (expiry_ms - time_ms);
    return AS_CALL_OK;
}

enum as_call_status traffic_install(struct traffic_module *module, uint32_t slot_number,
                                    const struct as_grant *grant, uint64_t now_ms,
                                    struct as_install_answer *out)
{
    if (slot_number >= TRAFFIC_SLOTS)
        return AS_CALL_NO_SLOT;
    struct traffic_slot *slot = &module->slots[slot_number];
    struct as_grant opened = *grant;
    enum as_call_status status = AS_CALL_BAD_GRANT;
    if (now_ms < slot->request.until_ms &&
        gcm_open(slot->request.key, &opened, &opened.seal, sizeof opened))
        status = commit(slot, &opened.granted, now_ms);
    if (status == AS_CALL_OK)
        *out = (struct as_install_answer){slot->token, opened.granted.time};
    wipe(&opened, sizeof opened);
    return status;
}

static enum as_call_status has_token(const struct traffic_module *module, uint32_t slot_number,
                                     uint64_t now_ms)
{
    if (slot_number >= TRAFFIC_SLOTS)
        return AS_CALL_NO_SLOT;
    return now_ms < module->slots[slot_number].token_until_ms ? AS_CALL_OK : AS_CALL_NO_TOKEN;
}

/* With more than a little of this, malware could collect trailers for one future instant. */
enum as_call_status traffic_correct(struct traffic_module *module, uint32_t slot_number, int16_t ms,
                                    uint64_t now_ms, as_be64 *time_ms)
{
    enum as_call_status status = has_token(module, slot_number, now_ms);
    if (status != AS_CALL_OK)
        return status;
    struct traffic_slot *slot = &module->slots[slot_number];
    uint32_t corrected_ms = slot->corrected_ms + (uint32_t)(ms < 0 ? -ms : ms);
    if (corrected_ms > AS_MAX_CORRECTION_MS)
        return AS_CALL_SPENT;
    slot->corrected_ms = corrected_ms;
    slot->unix_offset_ms += (uint64_t)ms;
    as_put64(time_ms, now_ms + slot->unix_offset_ms);
    return AS_CALL_OK;
}

enum as_call_status traffic_annotate(struct traffic_module *module, uint32_t slot_number,
                                     const struct traffic_packet *packet, uint64_t now_ms,
                                     struct as_trailer *trailer)
{
    enum as_call_status status = has_token(module, slot_number, now_ms);
    if (status != AS_CALL_OK)
        return status;
    struct traffic_slot *slot = &module->slots[slot_number];

    /* The tag does not cover the headers, so the caller's word for their size is not taken. */
    struct as_stamp stamp = {.digest =
                                 meter_count(&slot->meter, &packet->destination,
                                             packet->payload_size + AS_HEADER_ALLOWANCE, now_ms)};
    if (module->doubts_past)
        stamp.digest = meter_doubt(stamp.digest, now_ms);
    as_put32(&stamp.time, (uint32_t)(now_ms + slot->unix_offset_ms));
    as_put32(&stamp.nonce, slot->nonce++);

    struct as_mac_header header;
    as_mac_header_fill(&header, packet->destination, packet->protocol, packet->port, &stamp);
    *trailer = (struct as_trailer){slot->token, stamp, .tail = as_tail_for(packet->payload_size)};
    cmac_tag(&slot->cmac, &header, packet->payload, packet->payload_size, trailer->tag);
    return AS_CALL_OK;
}
