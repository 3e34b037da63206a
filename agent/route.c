#include "agent/route.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

static int on_attribute(const struct nlattr *attribute, void *index)
{
    if (mnl_attr_get_type(attribute) == RTA_OIF && mnl_attr_validate(attribute, MNL_TYPE_U32) == 0)
        *(uint32_t *)index = mnl_attr_get_u32(attribute);
    return MNL_CB_OK;
}

static int on_route(const struct nlmsghdr *message, void *index)
{
    return mnl_attr_parse(message, sizeof(struct rtmsg), on_attribute, index);
}

/* 0 if there is no route. */
static uint32_t interface_towards(const struct mnl_socket *netlink,
                                  const struct as_address *address)
{
    _Alignas(struct nlmsghdr) char buffer[8192];
    size_t skipped = as_address_is_ipv4(address) ? AS_IPV4_OFFSET : 0;
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);
    message->nlmsg_type = RTM_GETROUTE;
    message->nlmsg_flags = NLM_F_REQUEST;
    struct rtmsg *route = mnl_nlmsg_put_extra_header(message, sizeof *route);
    route->rtm_family = skipped ? AF_INET : AF_INET6;
    route->rtm_dst_len = (uint8_t)(8 * (sizeof *address - skipped));
    mnl_attr_put(message, RTA_DST, sizeof *address - skipped, address->bytes + skipped);

    uint32_t index = 0;
    if (mnl_socket_sendto(netlink, message, message->nlmsg_len) < 0)
        return 0;
    ssize_t size = mnl_socket_recvfrom(netlink, buffer, sizeof buffer);
    if (size > 0)
        mnl_cb_run(buffer, (size_t)size, 0, 0, on_route, &index);
    return index;
}

bool route_find_interface(const struct policy *policy, char name[IF_NAMESIZE], struct error *error)
{
    struct mnl_socket *netlink = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
    if (!netlink)
        return fail_errno(error, "cannot ask the kernel for a route");
    uint32_t index = 0;
    for (const struct zone *zone = policy->zones; zone < policy->zones + policy->zone_count; zone++)
        for (size_t i = 0; !index && i < zone->prefixes.count; i++)
            index = interface_towards(netlink, &zone->prefixes.items[i].address);
    mnl_socket_close(netlink);
    return (index && if_indextoname(index, name)) ||
           fail(error, "there is no route to the site's prefixes; add one, or set `interface`");
}
