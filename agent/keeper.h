/* Whatever holds the traffic module, and with it the sender key. In the process tier that is the
 * agent itself. Any thread may call. */
#ifndef AGENT_KEEPER_H
#define AGENT_KEEPER_H

#include "lib/base/error.h"
#include "minivisor/modules/traffic/traffic.h"

struct keeper;

struct keeper *keeper_new(void);
void keeper_free(struct keeper *keeper);

enum as_tier keeper_tier(const struct keeper *keeper);

bool keeper_attest(struct keeper *keeper, const struct as_public_key *owner,
                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                   struct traffic_attestation *attestation, struct error *error);

/* `time_ms` gets the verifier's time. */
bool keeper_install(struct keeper *keeper, uint32_t slot, const struct as_grant *grant,
                    struct as_token *token, uint64_t *time_ms, struct error *error);

/* With the token that was installed last. False if there is none, or it has expired. */
bool keeper_annotate(struct keeper *keeper, const struct traffic_packet *packet,
                     struct as_trailer *trailer);

#endif
