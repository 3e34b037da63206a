/* The traffic module: it counts what is sent to each site, and stamps each packet with the count.
 */
#ifndef MINIVISOR_MODULES_TRAFFIC_TRAFFIC_H
#define MINIVISOR_MODULES_TRAFFIC_TRAFFIC_H

#include "minivisor/modules/serve.h"
#include "minivisor/modules/traffic/meter.h"

struct traffic_module {
    struct wallet wallet;
    struct meter meters[WALLET_SLOTS]; /* a slot goes to another site only once its has run out */
};

extern const struct module_kind traffic_kind;

struct traffic_packet {
    struct as_address destination;
    uint8_t protocol;
    uint16_t port;
    uint16_t payload_size;
    const uint8_t *payload;
};

/* `trailer` gets one of the size that the token's scheme has. */
enum as_call_status traffic_annotate(struct traffic_module *module, uint32_t slot_number,
                                     const struct traffic_packet *packet, uint64_t now_ms,
                                     void *trailer);

#endif
