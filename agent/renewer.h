/* A thread that keeps the keeper supplied with a token. The TPM and the network may each take
 * seconds, and packets must not wait for them. */
#ifndef AGENT_RENEWER_H
#define AGENT_RENEWER_H

#include <pthread.h>

#include "agent/attest.h"

struct standing {
    struct as_token token;
    uint64_t until_ms; /* by clock_steady_ms(); 0 before the first token */
    uint64_t tokens;
    struct error problem; /* why the last attempt failed; empty after a success */
};

struct renewer {
    struct attester attester;
    const char *state_path;

    pthread_t thread;
    pthread_mutex_t lock; /* over the rest */
    pthread_cond_t stop_signal;
    bool stopping;
    struct standing standing;
};

/* The caller sets `attester`, less its identity, and `state_path`. */
bool renewer_start(struct renewer *renewer, struct error *error);
/* Waits for an attempt in progress, so that nothing stays loaded in the TPM. */
void renewer_stop(struct renewer *renewer);

struct standing renewer_standing(struct renewer *renewer);

#endif
