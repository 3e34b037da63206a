/* A module in an ordinary process, on the boot clock. */
#ifndef AGENT_TOKEN_HOSTED_H
#define AGENT_TOKEN_HOSTED_H

#include <assayer/hypercall.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

struct hosted;

/* `module` is AS_MODULE_TRAFFIC or AS_MODULE_MAIL. */
struct hosted *hosted_new(uint8_t module);
/* It keeps up to `stock` signatures ready. NULL on failure. */
struct hosted *hosted_new_member(size_t stock, struct error *error);
void hosted_free(struct hosted *hosted);

/* As hypercall(), for one thread at a time. */
enum as_call_status hosted_call(struct hosted *hosted, uint8_t operation, struct span request,
                                void *answer, size_t *size);

/* How long to wait for a call before hosted_work(). -1: it has none. */
int hosted_rest_ms(const struct hosted *hosted);
void hosted_work(struct hosted *hosted);

#endif
