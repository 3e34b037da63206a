#include "agent/path/segmenter.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "agent/path/netlink.h"

/* A device that computes no checksums does not segment either. */
static bool switch_offloads_off(const char name[IF_NAMESIZE])
{
    struct ethtool_value off = {ETHTOOL_STXCSUM, 0};
    struct ifreq request = {.ifr_data = (void *)&off};
    memcpy(request.ifr_name, name, IF_NAMESIZE);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool ok = fd >= 0 && ioctl(fd, SIOCETHTOOL, &request) == 0;
    if (fd >= 0)
        close(fd);
    return ok;
}

bool segmenter_open(struct segmenter *segmenter, uint32_t id, struct error *error)
{
    char far[IF_NAMESIZE];
    *segmenter = (struct segmenter){0};
    snprintf(segmenter->name, IF_NAMESIZE, "assayer%06xa", id >> 8);
    snprintf(far, IF_NAMESIZE, "assayer%06xb", id >> 8);
    netlink_delete(segmenter->name);
    if (!netlink_add_pair(segmenter->name, far))
        return fail_errno(error, "cannot make a veth pair");
    if (!switch_offloads_off(segmenter->name) || !netlink_bring_up(segmenter->name, 0) ||
        !netlink_bring_up(far, 0)) {
        error_set_errno(error, "cannot set up a veth pair");
        netlink_delete(segmenter->name);
        return false;
    }
    segmenter->near = (int)if_nametoindex(segmenter->name);
    segmenter->far = (int)if_nametoindex(far);
    return true;
}

void segmenter_close(struct segmenter *segmenter)
{
    if (segmenter->near)
        netlink_delete(segmenter->name);
    segmenter->near = segmenter->far = 0;
}
