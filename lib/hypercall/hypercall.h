/* The caller's side of <assayer/hypercall.h>. */
#ifndef LIB_HYPERCALL_HYPERCALL_H
#define LIB_HYPERCALL_HYPERCALL_H

#include <assayer/hypercall.h>

#include "lib/base/cursor.h"
#include "lib/base/error.h"

/* Whether MiniVisor runs under this system, with all that it needs. The error says why not. */
bool hypercall_is_ready(struct error *error);
/* `spared` has a bit for each enum as_lack that does not matter. */
bool hypercall_is_ready_but_for(uint32_t spared, struct error *error);

/* The bare instruction, which kills the process if there is no MiniVisor. `size` is the room for
 * the answer, and then its size. */
enum as_call_status hypercall_once(uint64_t number, struct span request, void *answer,
                                   size_t *size);

/* The same, but it pages the buffers in, and waits so long for its turn. */
enum as_call_status hypercall(uint64_t number, struct span request, void *answer, size_t *size,
                              unsigned patience_ms);

const char *hypercall_meaning(enum as_call_status status);

#endif
