/* What a module sees of whatever holds it: MiniVisor, or the agent in the process tier. A module is
 * one function that takes a call and returns. It trusts its holder, and never the request. */
#ifndef MINIVISOR_MODULES_MODULE_H
#define MINIVISOR_MODULES_MODULE_H

#include <assayer/hypercall.h>

/* Two things that pass only between a module and its holder. */
enum {
    MODULE_OP_START = 0, /* struct module_secrets -> nothing; the first call */
    /* A status: a saved state is still good, so advance the epoch and call again. */
    MODULE_NEEDS_EPOCH = AS_CALL_STATUS_COUNT,
};

struct module_secrets {
    struct as_hash seed;
    struct as_hash state_key; /* the same at each launch of this image on this TPM */
};

struct module_call {
    uint8_t operation;
    uint64_t now_ms; /* since the launch; never steps back */
    uint64_t epoch;  /* under MiniVisor above 0; it rises at each launch, and never falls */
    bool may_save;   /* the epoch can be advanced once more */
    const uint8_t *request;
    uint8_t *answer;
    uint32_t request_size, answer_room;

    /* The module sets these. */
    uint32_t answer_size;
    bool binds; /* `binding` is to go in the TPM */
    struct as_hash binding;
};

/* A module's main.c defines this for MiniVisor. Returns an as_call_status. */
uint32_t module_main(struct module_call *call);

#endif
