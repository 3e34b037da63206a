#include "agent/path/train.h"

#include "agent/path/steer.h"
#include "lib/packet/build.h"
#include "lib/packet/edit.h"

/* Ships the segments from number `first` on, as many as an IP packet holds. Returns their count. */
static uint32_t ship_part(const struct shipper *shipper, const struct passenger *passenger,
                          uint32_t first)
{
    uint8_t start[BUILD_MAX_HEADERS + AS_TCP_MAX_OPTIONS];
    struct iovec rest[2 * TRAIN_MAX_SEGMENTS];
    const struct packet *whole = &passenger->packet;
    struct packet part = packet_copy_headers(whole, passenger->frame.data, start);
    packet_set_tcp_options(&part, passenger->options, passenger->options_size);
    struct frame headers = packet_frame(&part, start);
    size_t trailer_size = as_trailer_size(passenger->origin.scheme);
    uint32_t size = passenger->segment_size, stride = size + (uint32_t)trailer_size;
    size_t count =
        as_min(passenger_packets(passenger) - first, (UINT16_MAX - packet_ip_size(&part)) / stride);
    for (size_t i = 0, at = (size_t)first * size; i < count; i++, at += size) {
        rest[2 * i] = (struct iovec){whole->payload + at, as_min(size, whole->payload_size - at)};
        rest[2 * i + 1] = (struct iovec){(void *)(passenger->trailers + (first + i) * trailer_size),
                                         trailer_size};
        part.payload_size += (uint32_t)(rest[2 * i].iov_len + trailer_size);
    }
    struct as_tcp *tcp = (struct as_tcp *)part.transport;
    as_put32(&tcp->sequence, as_get32(&tcp->sequence) + first * size);
    if (part.version == 4) {
        as_be16 *id = &((struct as_ipv4 *)part.ip)->id;
        as_put16(id, (uint16_t)(as_get16(id) + first));
    }
    packet_prepare_offload(&part);
    ship(shipper,
         &(struct shipment){passenger->origin.tag |
                                (count > 1 ? passenger->origin.scheme << TAG_SCHEME_SHIFT : 0),
                            headers, rest, 2 * count, &part, count > 1 ? (uint16_t)stride : 0});
    return (uint32_t)count;
}

void train_ship(const struct shipper *shipper, struct passenger *passenger)
{
    if (passenger->segment_size && passenger->trailers) {
        for (uint32_t done = 0; done < passenger_packets(passenger);)
            done += ship_part(shipper, passenger, done);
        return;
    }
    packet_prepare_offload(&passenger->packet);
    ship(shipper,
         &(struct shipment){passenger->origin.tag, passenger->frame, .train = &passenger->packet,
                            .segment_size = passenger->segment_size});
}
