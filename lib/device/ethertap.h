/* A TAP device, which lasts as long as its descriptor. */
#ifndef LIB_DEVICE_ETHERTAP_H
#define LIB_DEVICE_ETHERTAP_H

#include "lib/base/error.h"

/* `name` has a %d. `flags` are more of TUNSETIFF's, and `offloads` TUNSETOFFLOAD's. It is up, and
 * does not block. Returns the descriptor, or -1. */
int ethertap_open(const char *name, int flags, unsigned long offloads, int *index,
                  struct error *error);

#endif
