/* What the agent and the porter ask of the kernel's routing and its devices. */
#ifndef LIB_DEVICE_NETLINK_H
#define LIB_DEVICE_NETLINK_H

#include <assayer/bytes.h>

#include "lib/base/error.h"

/* How the kernel would send to an address. All zero if it has no route. */
struct way {
    uint32_t interface;
    struct as_address source, gateway;
};

struct way netlink_way_to(const struct as_address *address);

/* These set errno. */
bool netlink_add_pair(const char *name, const char *peer); /* of veth devices */
bool netlink_delete(const char *name);
/* With no address, and for frames of any size. */
bool netlink_bring_up(const char *name);

/* A socket that is readable when something may have changed. -1 on failure. */
int netlink_watch(struct error *error);
/* True if a link, an address or a route has changed, or a qdisc has gone with its filters. */
bool netlink_drain(int fd);

#endif
