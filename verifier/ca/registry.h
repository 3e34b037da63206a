/* The CA's database: which AK each TPM holds for each site. */
#ifndef VERIFIER_CA_REGISTRY_H
#define VERIFIER_CA_REGISTRY_H

#include <assayer/enrol.h>
#include <sqlite3.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

struct registration {
    struct as_hash site;
    struct as_hash ek, ak; /* the hashes of the public keys */
    struct as_ak_seed seed;
    uint32_t expiry;
};

/* Makes the file if there is none. NULL on failure. */
sqlite3 *registry_open(const char *path, struct error *error);

/* Stores `claim`, durably, unless the TPM has a live registration for the site. Either way `holder`
 * gets the one that then stands. */
bool registry_claim(sqlite3 *registry, const struct registration *claim, uint32_t now,
                    struct registration *holder, struct error *error);

#endif
