#include "minivisor/modules/traffic/traffic.h"

enum {
    STATE_VERSION = 1,
};

struct saved_slot {
    struct as_public_key owner;
    struct meter_counts counts;
};

struct history {
    struct saved_slot slots[WALLET_SLOTS];
} __attribute__((packed));

_Static_assert(sizeof(struct saved_state) + sizeof(struct history) <= AS_MAX_ANSWER,
               "a state fits an answer");

enum as_call_status traffic_annotate(struct traffic_module *module, uint32_t slot_number,
                                     const struct traffic_packet *packet, uint64_t now_ms,
                                     void *trailer)
{
    enum as_call_status status = wallet_has_token(&module->wallet, slot_number, now_ms);
    if (status != AS_CALL_OK)
        return status;
    struct slot *slot = &module->wallet.slots[slot_number];
    struct meter *meter = &module->meters[slot_number];
    uint8_t scheme = slot->signer.scheme;

    struct as_stamp stamp = {.digest =
                                 meter_count(meter, &packet->destination,
                                             as_charge(scheme, packet->payload_size), now_ms)};
    slot->held_until_ms = meter_runs_out_ms(meter);
    if (vault_has_epochs(&module->wallet.vault)) /* anything may have been sent before time 0 */
        stamp.digest = meter_doubt(stamp.digest, now_ms);
    as_put32(&stamp.time, (uint32_t)(now_ms + slot->unix_offset_ms));
    as_put32(&stamp.nonce, slot->nonce++);

    struct as_mac_header header;
    as_mac_header_fill(&header, packet->destination, packet->protocol, packet->port, &stamp);
    header.scheme = scheme;
    struct as_claim *claim = trailer;
    uint8_t *proof = (uint8_t *)(claim + 1);
    *claim = (struct as_claim){slot->signer.token, stamp};
    signer_prove(&slot->signer, &header, packet->payload, packet->payload_size, proof);
    *(struct as_tail *)(proof + as_proof_size(scheme)) = as_tail_of(scheme, packet->payload_size);
    return AS_CALL_OK;
}

/* Whether there are packets, and they fill the request exactly. */
static bool batch_is_sound(const struct module_call *call)
{
    const struct as_batch *batch = (const void *)call->request;
    size_t at = sizeof *batch;
    if (call->request_size < at)
        return false;
    for (int i = 0; i < batch->count; i++) {
        if (at + sizeof(struct as_batch_packet) > call->request_size)
            return false;
        const struct as_batch_packet *packet = (const void *)(call->request + at);
        at += sizeof *packet + as_get16(&packet->payload_size);
    }
    return batch->count > 0 && at == call->request_size;
}

static enum as_call_status annotate(struct wallet *wallet, struct module_call *call,
                                    uint64_t now_ms)
{
    if (!batch_is_sound(call))
        return AS_CALL_MALFORMED;
    const struct as_batch *batch = (const void *)call->request;
    enum as_call_status status = wallet_has_token(wallet, batch->slot, now_ms);
    if (status != AS_CALL_OK)
        return status;
    const struct signer *signer = &wallet->slots[batch->slot].signer;
    uint32_t size = as_trailer_size(signer->scheme);
    call->answer_size = batch->count * size;
    if (call->answer_size > call->answer_room ||
        (signer_is_slow(signer) && batch->count > AS_MAX_SIGNATURES))
        return AS_CALL_MALFORMED;
    const struct as_batch_packet *next = (const void *)(batch + 1);
    for (uint32_t at = 0; at < call->answer_size; at += size) {
        struct traffic_packet packet = {next->destination, next->protocol, as_get16(&next->port),
                                        as_get16(&next->payload_size), (const void *)(next + 1)};
        traffic_annotate((struct traffic_module *)wallet, batch->slot, &packet, now_ms,
                         call->answer + at);
        next = (const void *)(packet.payload + packet.payload_size);
    }
    return AS_CALL_OK;
}

static void save(struct wallet *wallet, void *out, uint64_t now_ms)
{
    (void)now_ms;
    const struct traffic_module *module = (const struct traffic_module *)wallet;
    struct history *history = out;
    for (int i = 0; i < WALLET_SLOTS; i++) {
        history->slots[i].owner = wallet->slots[i].owner;
        history->slots[i].counts = module->meters[i].counts;
    }
}

static void restore(struct wallet *wallet, const void *in)
{
    struct traffic_module *module = (struct traffic_module *)wallet;
    const struct history *history = in;
    for (int i = 0; i < WALLET_SLOTS; i++) {
        wallet->slots[i].owner = history->slots[i].owner;
        module->meters[i].counts = history->slots[i].counts;
        wallet->slots[i].held_until_ms = meter_runs_out_ms(&module->meters[i]);
    }
}

const struct module_kind traffic_kind = {AS_MODULE_TRAFFIC,
                                         STATE_VERSION,
                                         sizeof(struct traffic_module),
                                         sizeof(struct history),
                                         annotate,
                                         save,
                                         restore};
