/* Hands the site's signed policy to any endhost that asks. */
#ifndef VERIFIER_TOKEN_PUBLISHER_H
#define VERIFIER_TOKEN_PUBLISHER_H

#include "lib/base/file.h"
#include "lib/daemon/lobby.h"
#include "lib/policy/policy.h"

struct publisher {
    const struct policy *policy;
    struct contents text;
    struct lobby lobby;
};

/* The caller sets `policy` and `text`. */
bool publisher_start(struct publisher *publisher, struct event_base *loop,
                     const struct endpoint *address, struct error *error);
void publisher_stop(struct publisher *publisher);

#endif
