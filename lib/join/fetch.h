/* Gets a site's policy from its verifiers. */
#ifndef LIB_JOIN_FETCH_H
#define LIB_JOIN_FETCH_H

#include "lib/base/file.h"
#include "lib/policy/policy.h"

struct fetch {
    const struct as_hash *owner;     /* the fingerprint that it must have; NULL for any */
    const char *owner_origin;        /* for an error: who says so */
    const struct as_public_key *key; /* that owner's, if known: then nothing else is parsed */
    uint64_t serial;                 /* of the copy at hand, or 0 */

    /* The result, if it is newer. Its owner has signed it. Its expiry is the verifier's to judge,
     * since this machine's clock may be wrong. */
    struct policy *policy;
    struct contents text;
};

/* Asks one after the other, until one gives a good answer. Blocks. */
bool fetch_policy(struct fetch *fetch, const struct endpoint *verifiers, size_t count,
                  struct error *error);
/* For a `text` that the caller got in another way. */
bool fetch_judge(struct fetch *fetch, struct error *error);
void fetch_free(struct fetch *fetch);

#endif
