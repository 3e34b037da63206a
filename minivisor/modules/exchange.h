/* The module's side of the cryptography in <assayer/attest.h>. */
#ifndef MINIVISOR_MODULES_EXCHANGE_H
#define MINIVISOR_MODULES_EXCHANGE_H

#include <assayer/attest.h>
#include <bearssl.h>

bool exchange_voucher_holds(const struct as_public_key *owner, const struct as_voucher *voucher);

/* Makes a key pair, puts its public half in `binding`, and derives the session's keys. The private
 * half is gone on return. False if the verifier's key is not a point. */
bool exchange_begin(const br_prng_class **random, struct as_binding *binding,
                    struct as_session_keys *keys);

struct as_hash exchange_hash(const struct as_binding *binding);

#endif
