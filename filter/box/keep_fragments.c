/* DPDK 22.11's af_packet driver has the kernel reassemble IPv4 fragments, and has no option against
 * it. The whole datagram then fits neither the driver's ring nor the far link, and is lost. This
 * takes the place of the C library's setsockopt() in the filter, and clears that one flag. */
#include <linux/if_packet.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

int setsockopt(int fd, int level, int name, const void *value, socklen_t size)
{
    unsigned fanout; /* the group's id, and above it the mode and its flags */
    if (level == SOL_PACKET && name == PACKET_FANOUT && size == sizeof fanout) {
        memcpy(&fanout, value, size);
        fanout &= ~((unsigned)PACKET_FANOUT_FLAG_DEFRAG << 16);
        value = &fanout;
    }
    return (int)syscall(SYS_setsockopt, fd, level, name, value, size);
}
