#include "agent/path/links.h"

#include "lib/device/netlink.h"

static void sign(struct reach *reach, const void *data, size_t size)
{
    for (const uint8_t *byte = data; size > 0; size--)
        reach->signature = reach->signature * 131 + *byte++;
}

static void use(struct steering *steering, const char *name, struct reach *reach)
{
    struct interface interface;
    if (!interface_find(name, &interface, &reach->obstacle))
        return;
    sign(reach, &interface.has_carrier, sizeof interface.has_carrier);
    if (!steering_attach(steering, interface, &reach->obstacle))
        error_wrap(&reach->obstacle, "%s", name);
    for (size_t link = 0; link < STEER_LINKS; link++)
        reach->links |= (uint32_t)(steering->links[link].index == interface.index) << link;
}

static uint32_t interface_towards(const struct as_address *address, struct reach *reach)
{
    struct way way = netlink_way_to(address);
    sign(reach, &way, sizeof way);
    return way.interface;
}

static void follow_routes(struct steering *steering, const struct policy *policy,
                          struct reach *reach)
{
    const struct zone *end = policy->zones + policy->zone_count;
    size_t total = 0, seen = 0;
    for (const struct zone *zone = policy->zones; zone < end; zone++)
        total += zone->prefixes.count;
    size_t stride = total / (LINKS_PREFIXES_TRIED + 1) + 1;
    uint32_t last = 0;
    for (const struct zone *zone = policy->zones; zone < end; zone++) {
        for (size_t i = 0; i < zone->prefixes.count; i++) {
            char name[IF_NAMESIZE];
            uint32_t index =
                seen++ % stride ? 0 : interface_towards(&zone->prefixes.items[i].address, reach);
            if (index && index != last && if_indextoname(index, name))
                use(steering, name, reach);
            last = index ? index : last;
        }
    }
    if (!last)
        error_set(&reach->obstacle, "there is no route to the site's prefixes");
}

struct reach links_reach(struct steering *steering, const struct policy *policy, const char *only)
{
    struct reach reach = {0};
    for (size_t i = 0; i < policy->verifier_count; i++)
        interface_towards(&policy->verifiers[i].address.address, &reach);
    if (policy->zone_count == 0) /* it takes only mail */
        return reach;
    if (*only)
        use(steering, only, &reach);
    else
        follow_routes(steering, policy, &reach);
    return reach;
}

void links_keep(struct steering *steering, uint32_t links)
{
    for (size_t link = 0; link < STEER_LINKS; link++)
        if (!(links >> link & 1))
            steering_detach(steering, link);
}
