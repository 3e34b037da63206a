#include "agent/path/batch.h"

#include "agent/path/train.h"
#include "lib/packet/build.h"
#include "lib/packet/edit.h"

bool batch_is_full(const struct batch *batch)
{
    return batch->parcel_count >= BATCH_PARCELS || batch->packet_count >= BATCH_PACKETS ||
           batch->size >= BATCH_BYTES;
}

uint8_t *batch_space(struct batch *batch)
{
    return batch->bytes + batch->size;
}

struct parcel *batch_add(struct batch *batch, struct origin origin, uint32_t size,
                         uint16_t segment_size)
{
    struct parcel *parcel = &batch->parcels[batch->parcel_count++];
    struct packet *packet = &parcel->packet;
    *parcel = (struct parcel){origin, {batch_space(batch), size}, .fate = FATE_UNSUITED};
    packet_parse(packet, LINK_ETHERNET, parcel->frame);
    if (segment_size && packet->transport && packet->protocol == AS_TCP) {
        if (packet->payload_size > segment_size)
            parcel->segment_size = segment_size;
        else
            packet_set_checksums(packet);
    }
    batch->size += size + AS_TCP_OVERHEAD;
    batch->packet_count += parcel_packets(parcel);
    return parcel;
}

/* Returns where the next parcel's go. */
static struct traffic_packet *describe(const struct parcel *parcel, struct traffic_packet *out)
{
    const struct packet *packet = &parcel->packet;
    uint32_t size = parcel_payload_size(parcel), count = parcel_packets(parcel);
    for (uint32_t i = 0, at = 0; i < count; i++, at += size)
        *out++ = (struct traffic_packet){packet_destination(packet), packet->protocol, packet->port,
                                         (uint16_t)as_min(size, packet->payload_size - at),
                                         packet->payload + at};
    return out;
}

/* Gets the trailers for parcels of one site. */
static bool stamp(struct batch *batch, const struct parcel *first, const struct parcel *end)
{
    struct account *account = first->origin.account;
    struct traffic_packet *next = batch->packets;
    for (const struct parcel *parcel = first; parcel < end; parcel++)
        if (parcel->fate == FATE_ANNOTATED)
            next = describe(parcel, next);
    size_t count = (size_t)(next - batch->packets);
    if (count == 0 || !account->keeper ||
        !keeper_annotate(account->keeper, batch->packets, count, batch->trailers))
        return false;
    account->digest = batch->trailers[count - 1].stamp.digest;
    return true;
}

/* `trailers` may be NULL. */
static void dispatch(const struct shipper *shipper, struct parcel *parcel,
                     const struct as_trailer *trailers)
{
    struct packet *packet = &parcel->packet;
    if (parcel->segment_size) {
        train_ship(shipper, parcel, trailers);
        return;
    }
    if (trailers) {
        if (packet->protocol == AS_TCP)
            packet_set_tcp_options(packet, parcel->options, parcel->options_size);
        packet_append(packet, trailers, sizeof *trailers);
        parcel->frame = packet_frame(packet, parcel->frame.data);
    }
    if (trailers || !parcel->is_probe)
        ship(shipper, &(struct shipment){.tag = parcel->origin.tag, .start = parcel->frame});
}

static void flush_site(struct batch *batch, struct parcel *first, struct parcel *end,
                       uint64_t now_ms)
{
    struct account *account = first->origin.account;
    const struct as_trailer *trailers = stamp(batch, first, end) ? batch->trailers : NULL;
    for (struct parcel *parcel = first; parcel < end; parcel++) {
        uint32_t count = parcel_packets(parcel);
        if (parcel->fate == FATE_ANNOTATED && !trailers)
            parcel->fate = FATE_NO_TOKEN;
        dispatch(&batch->shipper, parcel, parcel->fate == FATE_ANNOTATED ? trailers : NULL);
        if (parcel->fate == FATE_ANNOTATED)
            trailers += count;
        if (!parcel->is_probe) {
            account->fates[parcel->fate] += count;
            account->last_ms[parcel->fate] = now_ms;
        }
    }
}

void batch_flush(struct batch *batch, uint64_t now_ms)
{
    struct parcel *first = batch->parcels, *end = first + batch->parcel_count;
    for (struct parcel *next = first; first < end; first = next) {
        while (next < end && next->origin.account == first->origin.account)
            next++;
        flush_site(batch, first, next, now_ms);
    }
    batch->parcel_count = batch->packet_count = batch->size = 0;
}
