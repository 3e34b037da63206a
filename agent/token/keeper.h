/* Whatever holds the traffic module, and with it the sender key, for one site: MiniVisor, or in the
 * process tier a sandbox. Any thread may call. */
#ifndef AGENT_TOKEN_KEEPER_H
#define AGENT_TOKEN_KEEPER_H

#include "lib/base/cursor.h"
#include "lib/base/error.h"
#include "minivisor/modules/traffic/traffic.h"

struct keeper;

/* For AS_TIER_MINIVISOR, hypercall_is_ready() has said yes. For AS_TIER_PROCESS the module is in
 * this very process, which suits a benchmark or a test. */
struct keeper *keeper_new(enum as_tier tier);
/* It starts with the first keeper_revive(). */
struct keeper *keeper_new_sandboxed(void);
void keeper_free(struct keeper *keeper);

/* Starts a sandbox if that is not running. The new one has no token. For one thread only. */
bool keeper_revive(struct keeper *keeper, struct error *error);
/* For that thread: a descriptor that hangs up when the sandbox ends, or -1. */
int keeper_lifeline(const struct keeper *keeper);

enum as_tier keeper_tier(const struct keeper *keeper);

bool keeper_attest(struct keeper *keeper, const struct as_public_key *owner,
                   const struct as_voucher *voucher, const struct as_cookie *cookie,
                   struct as_attest_answer *attestation, struct error *error);

/* `time_ms` gets the verifier's time. */
bool keeper_install(struct keeper *keeper, uint8_t slot, const struct as_grant *grant,
                    struct as_token *token, uint64_t *time_ms, struct error *error);

/* Corrects the module's clock by this system's. False if it is further off than it will be
 * corrected, so that only a new token can set it. */
bool keeper_keep_time(struct keeper *keeper);

/* With the token that was installed last, in as few calls as will hold them. False if there is no
 * token, or it has expired, or MiniVisor is kept busy. */
bool keeper_annotate(struct keeper *keeper, const struct traffic_packet *packets, size_t count,
                     struct as_trailer *trailers);

/* The same in two steps, between which a sandbox works on another CPU, and this thread makes no
 * other call to this keeper. Both are given the same packets, and at least one. */
void keeper_begin(struct keeper *keeper, const struct traffic_packet *packets, size_t count);
bool keeper_finish(struct keeper *keeper, const struct traffic_packet *packets, size_t count,
                   struct as_trailer *trailers);

/* The module's history, sealed for the next boot. `state` has room for AS_MAX_ANSWER bytes. */
enum as_call_status keeper_save(struct keeper *keeper, uint8_t *state, size_t *size);
enum as_call_status keeper_restore(struct keeper *keeper, struct span state);

#endif
