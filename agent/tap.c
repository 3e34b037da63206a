#include "agent/tap.h"

#include <fcntl.h>
#include <net/if.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/if_tun.h>

enum {
    QUEUE_LENGTH = 4096, /* packets; TCP hands over dozens at a time */
};

static bool bring_up(struct tap *tap, const struct ifreq *named)
{
    struct ifreq address = *named, queue = *named, flags = *named;
    queue.ifr_qlen = QUEUE_LENGTH;
    flags.ifr_flags = IFF_UP | IFF_NOARP;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    ioctl(fd, SIOCSIFTXQLEN, &queue); /* a container may not, and does without */
    bool ok = ioctl(fd, SIOCGIFHWADDR, &address) == 0 && ioctl(fd, SIOCSIFFLAGS, &flags) == 0;
    close(fd);
    memcpy(tap->address, address.ifr_hwaddr.sa_data, sizeof tap->address);
    tap->index = (int)if_nametoindex(named->ifr_name);
    return ok && tap->index;
}

bool tap_open(struct tap *tap, struct error *error)
{
    struct ifreq request = {.ifr_name = "assayer%d", .ifr_flags = IFF_TAP | IFF_NO_PI};
    tap->fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap->fd >= 0 && ioctl(tap->fd, TUNSETIFF, &request) == 0 && bring_up(tap, &request))
        return true;
    return fail_errno(error, "cannot make a TAP device, which needs root and /dev/net/tun");
}

void tap_close(struct tap *tap)
{
    if (tap->fd >= 0)
        close(tap->fd);
    tap->fd = -1;
}

bool tap_read(const struct tap *tap, struct frame *frame, size_t capacity)
{
    const struct as_ethernet *link = (const struct as_ethernet *)frame->data;
    for (ssize_t size; (size = read(tap->fd, frame->data, capacity)) >= 0;) {
        /* The kernel's own chatter on the device, such as IPv6's, must not reach the network. */
        if (size >= (ssize_t)sizeof *link &&
            memcmp(link->source, tap->address, sizeof tap->address) != 0) {
            frame->size = (uint32_t)size;
            return true;
        }
    }
    return false;
}

void tap_write(const struct tap *tap, struct frame frame)
{
    /* A failure is a lost packet, as it would be anywhere on the path. */
    ssize_t written = write(tap->fd, frame.data, frame.size);
    (void)written;
}
