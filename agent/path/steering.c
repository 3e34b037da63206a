#include "agent/path/steering.h"

#include "agent/path/steer.skel.h"
#include "lib/device/netlink.h"

static bool load(struct steering *steering, struct error *error)
{
    struct steer_bpf *bpf = steer_bpf__open();
    if (!bpf)
        return hooks_fail_to_load(error);
    bpf->rodata->tap = (uint32_t)steering->tap.index;
    bpf->rodata->segmenter = (uint32_t)steering->segmenter.near;
    if (steer_bpf__load(bpf) < 0 ||
        bpf_map__update_elem(bpf->maps.alive, &(uint32_t){0}, sizeof(uint32_t),
                             &steering->tap.index, sizeof(uint32_t), BPF_ANY) < 0) {
        hooks_fail_to_load(error);
        steer_bpf__destroy(bpf);
        return false;
    }
    steering->bpf = bpf;
    steering->state = &bpf->bss->state;
    return true;
}

static struct tc_place place(const struct steering *steering, int interface,
                             enum bpf_tc_attach_point direction)
{
    return (struct tc_place){interface, direction, steering->handle};
}

bool steering_start(struct steering *steering, uint32_t id, bool wants_trains, struct error *error)
{
    *steering = (struct steering){.tap.fd = -1, .handle = id | 2}; /* the stripper's is 1 */
    hooks_quiet();
    bool segments =
        wants_trains && segmenter_open(&steering->segmenter, id, &steering->no_segmenter);
    return tap_open(&steering->tap, segments, error) && load(steering, error) &&
           steering_mend(steering, error);
}

void steering_stop(struct steering *steering)
{
    for (size_t link = 0; link < STEER_LINKS; link++)
        steering_detach(steering, link);
    tap_close(&steering->tap);
    segmenter_close(&steering->segmenter);
    steer_bpf__destroy(steering->bpf);
}

/* STEER_LINKS if there is none. Numbers are given out in turn, so that a packet that still bears
 * one does not come out on another interface. */
static size_t find_link(const struct steering *steering, int index)
{
    for (size_t i = 0; i < STEER_LINKS; i++)
        if (steering->links[(steering->next_link + i) % STEER_LINKS].index == index)
            return (steering->next_link + i) % STEER_LINKS;
    return STEER_LINKS;
}

static bool mend(const struct steering *steering, int index, const struct bpf_program *program,
                 struct error *error)
{
    char name[IF_NAMESIZE];
    struct interface device;
    if (!if_indextoname((unsigned)index, name) || !interface_find(name, &device, error))
        return fail(error, "one of the agent's own devices was deleted");
    struct tc_place where = place(steering, index, BPF_TC_INGRESS);
    return (device.is_up || netlink_bring_up(name) || fail_errno(error, "%s is down", name)) &&
           (!program || tc_is_attached(where) || tc_attach(where, program, error));
}

bool steering_mend(struct steering *steering, struct error *error)
{
    const struct segmenter *segmenter = &steering->segmenter;
    return mend(steering, steering->tap.index, steering->bpf->progs.assayer_back, error) &&
           (!segmenter->near ||
            (mend(steering, segmenter->near, NULL, error) &&
             segmenter_switch_offloads_off(segmenter, error) &&
             mend(steering, segmenter->far, steering->bpf->progs.assayer_cut, error)));
}

bool steering_attach(struct steering *steering, struct interface interface, struct error *error)
{
    struct tc_place in = place(steering, interface.index, BPF_TC_INGRESS);
    struct tc_place out = place(steering, interface.index, BPF_TC_EGRESS);
    size_t link = find_link(steering, interface.index);
    bool is_in_place = link < STEER_LINKS && tc_is_attached(in) && tc_is_attached(out);
    if (link == STEER_LINKS) {
        link = find_link(steering, 0);
        if (link == STEER_LINKS)
            return fail(error, "the agent is on %d interfaces already", STEER_LINKS);
        steering->next_link = link + 1;
    }
    steering->links[link] = interface;
    steering->state->links[link] = (uint32_t)interface.index;
    if (is_in_place || (tc_attach(in, steering->bpf->progs.assayer_in, error) &&
                        tc_attach(out, steering->bpf->progs.assayer_out, error)))
        return true;
    steering_detach(steering, link);
    return false;
}

void steering_detach(struct steering *steering, size_t link)
{
    int index = steering->links[link].index;
    if (!index)
        return;
    tc_detach(place(steering, index, BPF_TC_EGRESS));
    tc_detach(place(steering, index, BPF_TC_INGRESS));
    steering->links[link].index = 0;
    steering->state->links[link] = 0;
}

void steering_forget_prefixes(struct steering *steering)
{
    const struct bpf_map *map = steering->bpf->maps.prefixes;
    struct as_prefix prefix;
    while (bpf_map__get_next_key(map, NULL, &prefix, sizeof prefix) == 0 &&
           bpf_map__delete_elem(map, &prefix, sizeof prefix, 0) == 0)
        continue;
}

/* A lookup finds the longest prefix that holds all of this one. An earlier site's narrower prefixes
 * need no care, since they match first. */
static bool claim(const struct bpf_map *map, const struct as_prefix *prefix,
                  const struct as_services *services)
{
    struct as_services held;
    if (bpf_map__lookup_elem(map, prefix, sizeof *prefix, &held, sizeof held, 0) == 0 &&
        held.site != services->site)
        return false;
    return bpf_map__update_elem(map, prefix, sizeof *prefix, services, sizeof *services, 0) == 0;
}

size_t steering_claim(struct steering *steering, uint8_t site, const struct policy *policy)
{
    size_t left_out = 0;
    for (const struct zone *zone = policy->zones; zone < policy->zones + policy->zone_count;
         zone++) {
        struct as_services services = zone->services;
        services.site = site;
        for (size_t i = 0; i < zone->prefixes.count; i++)
            left_out += !claim(steering->bpf->maps.prefixes, &zone->prefixes.items[i], &services);
    }
    return left_out;
}
