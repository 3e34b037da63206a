/* The traffic module: it holds each site's sender key, counts what is sent there, and stamps each
 * packet with the count. It is freestanding, and trusts its caller for nothing but `now_ms`, a
 * clock of the host's that never steps. */
#ifndef MINIVISOR_MODULES_TRAFFIC_TRAFFIC_H
#define MINIVISOR_MODULES_TRAFFIC_TRAFFIC_H

#include <assayer/attest.h>

#include "minivisor/modules/traffic/cmac.h"
#include "minivisor/modules/traffic/meter.h"

enum {
    TRAFFIC_SLOTS = 8,
    TRAFFIC_SEED_SIZE = 32,
};

enum traffic_status {
    TRAFFIC_OK,
    TRAFFIC_BAD_VOUCHER, /* the owner does not vouch for this verifier, or no longer */
    TRAFFIC_NO_SLOT,     /* every slot is in use, or there is none of that number */
    TRAFFIC_BAD_GRANT,   /* not the answer to this slot's fresh request */
    TRAFFIC_NO_TOKEN,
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
    uint32_t nonce;
    struct meter meter;
};

struct traffic_module {
    br_hmac_drbg_context random;
    struct traffic_slot slots[TRAFFIC_SLOTS];
};

/* What the agent needs to ask for a token. */
struct traffic_attestation {
    uint32_t slot;
    struct as_public_key module;
    struct as_hash binding; /* for the quote */
    uint8_t agent_key[AS_KEY_SIZE];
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
enum traffic_status traffic_attest(struct traffic_module *module, const struct as_public_key *owner,
                                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                                   uint64_t now_ms, struct traffic_attestation *out);

/* Takes the verifier's answer, once. `time_ms` gets the verifier's time. */
enum traffic_status traffic_install(struct traffic_module *module, uint32_t slot_number,
                                    const struct as_grant *grant, uint64_t now_ms,
                                    struct as_token *token, uint64_t *time_ms);

enum traffic_status traffic_annotate(struct traffic_module *module, uint32_t slot_number,
                                     const struct traffic_packet *packet, uint64_t now_ms,
                                     struct as_trailer *trailer);

#endif
