/* Takes the place of tpm2-tss, as a TPM that agrees to all and keeps no secret. lib/tpm is real. */
#ifndef TESTS_FUZZ_PLIANT_TPM_H
#define TESTS_FUZZ_PLIANT_TPM_H

#include "lib/base/cursor.h"

/* What it stores: two EK certificates, and their intermediates. */
extern struct span pliant_indices[3];

#endif
