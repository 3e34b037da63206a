#include "filter/box/ports.h"

#include <inttypes.h>
#include <net/if.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_pci.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "lib/base/log.h"

enum {
    RING_SIZE = 2048,
    POOL_CACHE = 256,
    /* Beside the queues: four rings, the cache, and bursts in hand. */
    SPARE_MBUFS = 4 * RING_SIZE + 4 * POOL_CACHE,
    MBUF_FOOTPRINT = 4200, /* bytes: none may cross a small page, so each takes one */
    OTHER_MEMORY_MB = 64,
    MAX_ARGUMENTS = 64,
};

struct arguments {
    char *words[MAX_ARGUMENTS + 1];
    int count;
    char text[4 * PATH_MAX];
    size_t used;
    bool overflowed;
};

struct device {
    char spec[PATH_MAX + 64]; /* as DPDK takes it: the name, then a comma and its arguments */
    bool pci;
};

static PRINTF_LIKE(2, 3) void add(struct arguments *arguments, const char *format, ...)
{
    char *word = arguments->text + arguments->used;
    size_t room = sizeof arguments->text - arguments->used;
    va_list values;
    va_start(values, format);
    size_t size = (size_t)vsnprintf(word, room, format, values);
    va_end(values);
    arguments->overflowed |= size >= room || arguments->count == MAX_ARGUMENTS;
    if (arguments->overflowed)
        return;
    arguments->words[arguments->count++] = word;
    arguments->used += size + 1;
}

static void warn_if_merging(const char *interface)
{
    struct ethtool_value gro = {.cmd = ETHTOOL_GGRO};
    struct ifreq request = {.ifr_data = (void *)&gro};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return;
    if (ioctl(fd, SIOCETHTOOL, &request) == 0 && gro.data)
        log_warning(
            "%s merges frames, which are then too large to forward; run: ethtool -K %s gro off",
            interface, interface);
    close(fd);
}

/* A port is a PCI address, a DPDK virtual device, or else a kernel interface. */
static bool describe(const char *port, const char *side, struct device *device, struct error *error)
{
    char name[PATH_MAX];
    struct rte_pci_addr address;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(port, ","), port);
    device->pci = rte_pci_addr_parse(name, &address) == 0;
    if (device->pci || strncmp(port, "net_", strlen("net_")) == 0) {
        snprintf(device->spec, sizeof device->spec, "%s", port);
        return true;
    }
    if (!if_nametoindex(port))
        return fail(error, "%s: '%s' is no interface, PCI address or DPDK device", side, port);
    warn_if_merging(port);
    snprintf(device->spec, sizeof device->spec, "net_af_packet_%s,iface=%s,framecnt=4096", side,
             port);
    return true;
}

static bool choose_cpu(uint64_t wanted, size_t *cpu, struct error *error)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return fail_errno(error, "cannot list the CPUs");
    for (*cpu = CPU_SETSIZE; (*cpu)-- > 0;)
        if (CPU_ISSET(*cpu, &allowed) && (wanted == UINT64_MAX || wanted == *cpu))
            return true;
    return fail(error, "cpu: this process may not use CPU %" PRIu64, wanted);
}

static uint32_t mbufs_for(const struct box_config *config)
{
    return (uint32_t)config->queue_packets + SPARE_MBUFS;
}

static bool start_dpdk(const struct box_config *config, const struct device devices[2],
                       struct error *error)
{
    static struct arguments arguments; /* DPDK keeps pointers into it */
    size_t cpu;
    if (!choose_cpu(config->cpu, &cpu, error))
        return false;
    add(&arguments, "assayer-filter");
    add(&arguments, "--lcores=0@%zu", cpu);
    add(&arguments, "--log-level=warning");
    add(&arguments, "--no-telemetry");
    if (devices[0].pci || devices[1].pci) {
        add(&arguments, "--in-memory");
    } else { /* only a NIC's DMA needs huge pages */
        add(&arguments, "--no-pci");
        add(&arguments, "--no-huge");
        add(&arguments, "--no-shconf");
        add(&arguments, "-m%zu",
            OTHER_MEMORY_MB + ((size_t)mbufs_for(config) * MBUF_FOOTPRINT >> 20));
    }
    for (int i = 0; i < 2; i++)
        add(&arguments, "%s=%s", devices[i].pci ? "--allow" : "--vdev", devices[i].spec);
    for (const char *rest = config->eal; *(rest += strspn(rest, " \t"));
         rest += strcspn(rest, " \t"))
        add(&arguments, "%.*s", (int)strcspn(rest, " \t"), rest);
    if (arguments.overflowed)
        return fail(error, "eal: too many arguments");
    return rte_eal_init(arguments.count, arguments.words) >= 0 ||
           fail(error, "DPDK did not start: %s", rte_strerror(rte_errno));
}

static bool find_port(const struct device *device, uint16_t *port)
{
    char name[sizeof device->spec];
    struct rte_pci_addr address;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(device->spec, ","), device->spec);
    if (rte_pci_addr_parse(name, &address) == 0) /* its port has the full form */
        rte_pci_device_name(&address, name, sizeof name);
    return rte_eth_dev_get_port_by_name(name, port) == 0;
}

/* It asks for no offload, so every frame is whole, in one mbuf, with its tags. */
static bool start_port(const struct device *device, struct rte_mempool *pool, uint16_t *port,
                       struct error *error)
{
    if (!find_port(device, port))
        return fail(error, "DPDK could not open '%s', which needs root and that device's driver",
                    device->spec);
    uint16_t receiving = RING_SIZE, sending = RING_SIZE;
    unsigned socket = rte_socket_id();
    int result = rte_eth_dev_configure(*port, 1, 1, &(struct rte_eth_conf){0});
    if (result == 0)
        result = rte_eth_dev_adjust_nb_rx_tx_desc(*port, &receiving, &sending);
    if (result == 0)
        result = rte_eth_rx_queue_setup(*port, 0, receiving, socket, NULL, pool);
    if (result == 0)
        result = rte_eth_tx_queue_setup(*port, 0, sending, socket, NULL);
    if (result == 0)
        result = rte_eth_dev_start(*port);
    if (result == 0) {
        result = rte_eth_promiscuous_enable(*port);
        result = result == -ENOTSUP ? 0 : result; /* such a device filters nothing */
    }
    return result == 0 || fail(error, "cannot start '%s': %s", device->spec, rte_strerror(-result));
}

bool ports_open(struct ports *ports, const struct box_config *config, struct error *error)
{
    struct device devices[2];
    if (!describe(config->outside, "outside", &devices[0], error) ||
        !describe(config->inside, "inside", &devices[1], error) ||
        !start_dpdk(config, devices, error))
        return false;
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create("frames", mbufs_for(config), POOL_CACHE,
                                RTE_ALIGN(sizeof(struct parcel), RTE_CACHE_LINE_SIZE),
                                RTE_MBUF_DEFAULT_BUF_SIZE, (int)rte_socket_id());
    if (!pool)
        return fail(error,
                    "DPDK has no memory for %u frames; add huge pages, or set a lower "
                    "queue-packets in [filter]: %s",
                    mbufs_for(config), rte_strerror(rte_errno));
    return start_port(&devices[0], pool, &ports->outside, error) &&
           start_port(&devices[1], pool, &ports->inside, error);
}

void ports_close(const struct ports *ports)
{
    rte_eth_dev_stop(ports->outside);
    rte_eth_dev_stop(ports->inside);
    rte_eth_dev_close(ports->outside);
    rte_eth_dev_close(ports->inside);
    rte_eal_cleanup();
}
