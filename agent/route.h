#ifndef AGENT_ROUTE_H
#define AGENT_ROUTE_H

#include <net/if.h>

#include "lib/policy/policy.h"

/* The name of the interface through which the kernel routes to the site's first reachable prefix.
 */
bool route_find_interface(const struct policy *policy, char name[IF_NAMESIZE], struct error *error);

#endif
