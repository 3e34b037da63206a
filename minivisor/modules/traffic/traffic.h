/* The traffic module: it holds each site's sender key, counts what is sent there, and stamps each
 * packet with the count. It is freestanding, and trusts its caller for nothing but `now_ms`, a
 * clock of the host's that never steps. */
#ifndef MINIVISOR_MODULES_TRAFFIC_TRAFFIC_H
#define MINIVISOR_MODULES_TRAFFIC_TRAFFIC_H

#include <assayer/limits.h>

#include "minivisor/modules/traffic/cmac.h"
#include "minivisor/modules/traffic/meter.h"
#include "minivisor/modules/vault.h"

enum {
    TRAFFIC_SLOTS = AS_MAX_AGENT_SITES,
    TRAFFIC_SEED_SIZE = 32,
};

/* All that the module knows of one site. Malware can invent a site of its own, so nothing passes
 * from one slot to another. */
struct traffic_slot {
    struct as_public_key owner;
    struct traffic_request {
        uint8_t key[AS_KEY_SIZE];
        uint64_t until_ms; /* 0: there is none */
        uint32_t voucher_expiry;
    } request;
    struct as_token token;
    struct cmac cmac;
    uint64_t token_until_ms;
    uint64_t unix_offset_ms; /* from the verifier: the host's clock plus this is the time */
    uint32_t corrected_ms;   /* by the guest since then, both ways */
    uint32_t nonce;
    struct meter meter;
};

struct traffic_module {
    br_hmac_drbg_context random;
    struct traffic_slot slots[TRAFFIC_SLOTS];

    /* A reboot must not hide what was sent before it. */
    struct vault vault;
    bool doubts_past;    /* anything may have been sent before time 0 */
    uint64_t earlier_ms; /* how long the boots of a restored history ran */
    bool in_use;         /* too late to restore one */
};

struct traffic_packet {
    struct as_address destination;
    uint8_t protocol;
    uint16_t port;
    uint16_t payload_size;
    const uint8_t *payload;
};

void traffic_init(struct traffic_module *module, const uint8_t seed[TRAFFIC_SEED_SIZE]);

/* Begins a request to a verifier. The slot's present token stays in use. */
enum as_call_status traffic_attest(struct traffic_module *module, const struct as_public_key *owner,
                                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                                   uint64_t now_ms, struct as_attest_answer *out);

/* Takes the verifier's answer, once. */
enum as_call_status traffic_install(struct traffic_module *module, uint32_t slot_number,
                                    const struct as_grant *grant, uint64_t now_ms,
                                    struct as_install_answer *out);

/* Moves the slot's time, though not its counters', and reads it. */
enum as_call_status traffic_correct(struct traffic_module *module, uint32_t slot_number, int16_t ms,
                                    uint64_t now_ms, as_be64 *time_ms);

enum as_call_status traffic_annotate(struct traffic_module *module, uint32_t slot_number,
                                     const struct traffic_packet *packet, uint64_t now_ms,
                                     struct as_trailer *trailer);

#endif
