/* The traffic module in an ordinary process, on the boot clock. */
#ifndef AGENT_TOKEN_HOSTED_H
#define AGENT_TOKEN_HOSTED_H

#include "lib/base/cursor.h"
#include "minivisor/modules/traffic/traffic.h"

struct traffic_module *hosted_module_new(void);
void hosted_module_free(struct traffic_module *module);

/* As hypercall(), for one thread at a time. */
enum as_call_status hosted_module_call(struct traffic_module *module, uint8_t operation,
                                       struct span request, void *answer, size_t *size);

#endif
