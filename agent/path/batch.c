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

/* Parcels in a row for one site, and the packets among them that are to be annotated. */
struct run {
    struct parcel *start, *end;
    struct account *account;
    size_t first, count;
};

static struct run run_from(struct batch *batch, struct parcel *start)
{
    struct run run = {start, start, start->origin.account, .first = start->first};
    for (; run.end < batch->parcels + batch->parcel_count && run.end->origin.account == run.account;
         run.end++)
        run.count += run.end->fate == FATE_ANNOTATED ? parcel_packets(run.end) : 0;
    return run;
}

void batch_ask(struct batch *batch)
{
    struct traffic_packet *next = batch->packets;
    for (struct parcel *parcel = batch->parcels; parcel < batch->parcels + batch->parcel_count;
         parcel++) {
        parcel->first = (uint16_t)(next - batch->packets);
        if (parcel->fate == FATE_ANNOTATED && !parcel->origin.account->keeper)
            parcel->fate = FATE_NO_TOKEN;
        if (parcel->fate == FATE_ANNOTATED)
            next = describe(parcel, next);
    }
    struct run run = run_from(batch, batch->parcels);
    if (run.count)
        keeper_begin(run.account->keeper, batch->packets, run.count);
}

static void collect(struct batch *batch, const struct run *run)
{
    struct keeper *keeper = run->account->keeper;
    const struct traffic_packet *packets = batch->packets + run->first;
    struct as_trailer *trailers = batch->trailers + run->first;
    bool is_begun = run->start == batch->parcels; /* batch_ask() begins the first run alone */
    if (is_begun ? keeper_finish(keeper, packets, run->count, trailers)
                 : keeper_annotate(keeper, packets, run->count, trailers)) {
        run->account->digest = trailers[run->count - 1].stamp.digest;
        return;
    }
    for (struct parcel *parcel = run->start; parcel < run->end; parcel++)
        parcel->fate = parcel->fate == FATE_ANNOTATED ? FATE_NO_TOKEN : parcel->fate;
}

void batch_collect(struct batch *batch)
{
    for (struct parcel *next = batch->parcels; next < batch->parcels + batch->parcel_count;) {
        struct run run = run_from(batch, next);
        if (run.count)
            collect(batch, &run);
        next = run.end;
    }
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

void batch_ship(struct batch *batch, const struct shipper *shipper, uint64_t now_ms)
{
    for (struct parcel *parcel = batch->parcels; parcel < batch->parcels + batch->parcel_count;
         parcel++) {
        if (!parcel->is_probe) {
            parcel->origin.account->fates[parcel->fate] += parcel_packets(parcel);
            parcel->origin.account->last_ms[parcel->fate] = now_ms;
        }
        dispatch(shipper, parcel,
                 parcel->fate == FATE_ANNOTATED ? batch->trailers + parcel->first : NULL);
    }
    batch->parcel_count = batch->packet_count = batch->size = 0;
}
