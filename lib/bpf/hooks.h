/* What the loaders of BPF programs share. */
#ifndef LIB_BPF_HOOKS_H
#define LIB_BPF_HOOKS_H

#include <bpf/libbpf.h>

#include "lib/policy/policy.h"

struct interface {
    int index, mtu;
    bool is_up, has_carrier;
};

/* Fails unless it is there, and is Ethernet. */
bool interface_find(const char *name, struct interface *interface, struct error *error);

/* Keeps libbpf quiet, unless ASSAYER_BPF_LOG is set. */
void hooks_quiet(void);

/* The error for a program that the kernel would not load. Returns false. */
bool hooks_fail_to_load(struct error *error);

/* Fills the `prefixes` map of packet.bpf.h. */
bool hooks_fill_prefixes(const struct bpf_map *map, const struct policy *policy,
                         struct error *error);

/* A place among an interface's tc filters. */
struct tc_place {
    int interface;
    enum bpf_tc_attach_point direction;
    uint32_t handle;
};

/* Replaces, in one step, what is in the place. The program stays after this process ends. */
bool tc_attach(struct tc_place place, const struct bpf_program *program, struct error *error);
bool tc_is_attached(struct tc_place place);
void tc_detach(struct tc_place place);

#endif
