#include "agent/path/tap.h"

#include <string.h>
#include <unistd.h>

#include <linux/if_tun.h>
#include <linux/virtio_net.h>

#include "lib/device/ethertap.h"

enum {
    ADDRESSES = offsetof(struct as_ethernet, type),
};

/* What lies between a frame's addresses and its type. */
struct label {
    as_be16 type, tag;
};

bool tap_open(struct tap *tap, bool takes_trains, struct error *error)
{
    unsigned long offloads = takes_trains ? TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 : 0;
    tap->fd = ethertap_open("assayer%d", IFF_VNET_HDR, offloads, &tap->index, error);
    return tap->fd >= 0;
}

void tap_close(struct tap *tap)
{
    if (tap->fd >= 0)
        close(tap->fd);
    tap->fd = -1;
}

/* The field holds the pseudo-header's sum so far. */
static bool finish_checksum(struct frame frame, const struct virtio_net_hdr *header)
{
    size_t start = header->csum_start - sizeof(struct label);
    if (start > frame.size || start + header->csum_offset + sizeof(as_be16) > frame.size)
        return false;
    uint16_t sum = (uint16_t)as_checksum_sum(frame.data + start, frame.size - (uint32_t)start, 0);
    as_put16((as_be16 *)(frame.data + start + header->csum_offset),
             sum == UINT16_MAX ? sum : (uint16_t)~sum); /* to UDP, zero would mean none */
    return true;
}

bool tap_read(const struct tap *tap, uint8_t *space, struct arrival *arrival)
{
    struct virtio_net_hdr header;
    struct label label;
    struct iovec parts[] = {{&header, sizeof header},
                            {space, ADDRESSES},
                            {&label, sizeof label},
                            {space + ADDRESSES, MAX_FRAME - ADDRESSES}};
    ssize_t size = readv(tap->fd, parts, AS_COUNT(parts));
    if (size < 0)
        return false;
    *arrival = (struct arrival){.frame = {space, (uint32_t)(size - sizeof header - sizeof label)}};
    if (arrival->frame.size < sizeof(struct as_ethernet) || arrival->frame.size > MAX_FRAME ||
        as_get16(&label.type) != AS_ETHER_VLAN)
        return true;
    if (header.gso_type != VIRTIO_NET_HDR_GSO_NONE)
        arrival->segment_size = header.gso_size;
    else if (header.flags & VIRTIO_NET_HDR_F_NEEDS_CSUM &&
             !finish_checksum(arrival->frame, &header))
        return true;
    arrival->tag = as_get16(&label.tag);
    return true;
}

static struct virtio_net_hdr header_for(const struct shipment *shipment)
{
    const struct packet *train = shipment->train;
    if (!train)
        return (struct virtio_net_hdr){0};
    uint8_t type = train->version == 4 ? VIRTIO_NET_HDR_GSO_TCPV4 : VIRTIO_NET_HDR_GSO_TCPV6;
    return (struct virtio_net_hdr){
        .flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
        .gso_type = shipment->segment_size ? type : VIRTIO_NET_HDR_GSO_NONE,
        .hdr_len = (uint16_t)(train->payload - shipment->start.data + sizeof(struct label)),
        .gso_size = shipment->segment_size,
        .csum_start = (uint16_t)(train->transport - shipment->start.data + sizeof(struct label)),
        .csum_offset = offsetof(struct as_tcp, checksum),
    };
}

void tap_write(const struct tap *tap, const struct shipment *shipment)
{
    struct virtio_net_hdr header = header_for(shipment);
    struct label label;
    as_put16(&label.type, AS_ETHER_VLAN);
    as_put16(&label.tag, shipment->tag);
    struct iovec parts[4 + 2 * TRAIN_MAX_SEGMENTS];
    parts[0] = (struct iovec){&header, sizeof header};
    parts[1] = (struct iovec){shipment->start.data, ADDRESSES};
    parts[2] = (struct iovec){&label, sizeof label};
    parts[3] = (struct iovec){shipment->start.data + ADDRESSES, shipment->start.size - ADDRESSES};
    for (size_t i = 0; i < shipment->rest_count; i++)
        parts[4 + i] = shipment->rest[i];
    /* A failure is a lost packet, as it would be anywhere on the path. */
    ssize_t written = writev(tap->fd, parts, 4 + (int)shipment->rest_count);
    (void)written;
}
