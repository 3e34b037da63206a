/* A module in an ordinary process, on the boot clock. */
#ifndef AGENT_TOKEN_HOSTED_H
#define AGENT_TOKEN_HOSTED_H

#include <assayer/hypercall.h>

#include "lib/base/cursor.h"

struct hosted;

/* `module` is AS_MODULE_TRAFFIC or AS_MODULE_MAIL. */
struct hosted *hosted_new(uint8_t module);
void hosted_free(struct hosted *hosted);

/* As hypercall(), for one thread at a time. */
enum as_call_status hosted_call(struct hosted *hosted, uint8_t operation, struct span request,
                                void *answer, size_t *size);

#endif
