/* The agent's side of <assayer/enrol.h>. */
#ifndef LIB_ENROL_ENROL_H
#define LIB_ENROL_ENROL_H

#include "lib/enrol/identity.h"
#include "lib/tpm/tpm.h"

/* Gets a new identity, or the one that this TPM still has at the site. Blocks. */
bool enrol(struct tpm *tpm, const struct policy *policy, struct identity *identity,
           struct error *error);

#endif
