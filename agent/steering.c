#include "agent/steering.h"

#include "agent/steer.skel.h"

static bool load(struct steering *steering, struct error *error)
{
    struct steer_bpf *bpf = steer_bpf__open();
    if (!bpf)
        return hooks_fail_to_load(error);
    bpf->rodata->interface = (uint32_t)steering->interface.index;
    bpf->rodata->outbound_tap = (uint32_t)steering->outbound.index;
    bpf->rodata->inbound_tap = (uint32_t)steering->inbound.index;
    if (steer_bpf__load(bpf) < 0) {
        hooks_fail_to_load(error);
        steer_bpf__destroy(bpf);
        return false;
    }
    steering->bpf = bpf;
    return true;
}

static struct tc_place place(const struct steering *steering, int interface,
                             enum bpf_tc_attach_point direction)
{
    return (struct tc_place){interface, direction, steering->handle};
}

bool steering_start(struct steering *steering, const char *interface, const struct policy *policy,
                    struct error *error)
{
    /* A handle of the site's own lets agents for several sites share an interface. */
    *steering = (struct steering){.outbound.fd = -1,
                                  .inbound.fd = -1,
                                  .handle = as_get32((const as_be32 *)&policy->site) | 2};
    hooks_quiet();
    if (!interface_find(interface, &steering->interface, error) ||
        !tap_open(&steering->outbound, error) || !tap_open(&steering->inbound, error) ||
        !load(steering, error))
        return false;
    const struct steer_bpf *bpf = steering->bpf;
    int index = steering->interface.index;
    return hooks_fill_prefixes(bpf->maps.prefixes, policy, error) &&
           tc_attach(place(steering, steering->outbound.index, BPF_TC_INGRESS),
                     bpf->progs.assayer_back, error) &&
           tc_attach(place(steering, steering->inbound.index, BPF_TC_INGRESS),
                     bpf->progs.assayer_back, error) &&
           tc_attach(place(steering, index, BPF_TC_INGRESS), bpf->progs.assayer_in, error) &&
           tc_attach(place(steering, index, BPF_TC_EGRESS), bpf->progs.assayer_out, error);
}

void steering_stop(struct steering *steering)
{
    if (steering->bpf) {
        steering_lease(steering, 0);
        tc_detach(place(steering, steering->interface.index, BPF_TC_EGRESS));
        tc_detach(place(steering, steering->interface.index, BPF_TC_INGRESS));
        steer_bpf__destroy(steering->bpf);
    }
    tap_close(&steering->outbound);
    tap_close(&steering->inbound);
}

void steering_lease(struct steering *steering, uint64_t until_ns)
{
    steering->bpf->bss->lease_ns = until_ns;
}
