/* A copy of a MiniVisor image, from which its self-checksum is worked out. */
#ifndef LIB_EVIDENCE_REPLICA_H
#define LIB_EVIDENCE_REPLICA_H

#include <assayer/survey.h>

#include "lib/base/file.h"

struct replica {
    struct contents file;
    struct as_hash hash; /* of the file; zeros if none is loaded */
    struct span rest;
};

bool replica_load(struct replica *replica, const char *path, struct error *error);
void replica_free(struct replica *replica);

/* What that image answers, if it makes this report. */
struct as_hash replica_proof(const struct replica *replica, struct as_timed_nonce nonce,
                             uint32_t rounds, const struct as_report *report);

#endif
