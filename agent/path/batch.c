#include "agent/path/batch.h"

#include "agent/path/train.h"
#include "lib/packet/build.h"
#include "lib/packet/edit.h"

bool batch_is_full(const struct batch *batch)
{
    return batch->passenger_count >= BATCH_PASSENGERS || batch->packet_count >= BATCH_PACKETS ||
           batch->size >= BATCH_BYTES;
}

uint8_t *batch_space(struct batch *batch)
{
    return batch->bytes + batch->size;
}

struct passenger *batch_add(struct batch *batch, struct origin origin, uint32_t size,
                            uint16_t segment_size)
{
    struct passenger *passenger = &batch->passengers[batch->passenger_count++];
    struct packet *packet = &passenger->packet;
    *passenger =
        (struct passenger){origin, {batch_space(batch), size}, .passage = PASSAGE_UNSUITED};
    packet_parse(packet, LINK_ETHERNET, passenger->frame);
    if (segment_size && packet->transport && packet->protocol == AS_TCP) {
        if (packet->payload_size > segment_size)
            passenger->segment_size = segment_size;
        else
            packet_set_checksums(packet);
    }
    batch->size += size + AS_TCP_OVERHEAD;
    batch->packet_count += passenger_packets(passenger);
    return passenger;
}

/* Returns where the next passenger's go. */
static struct traffic_packet *describe(const struct passenger *passenger,
                                       struct traffic_packet *out)
{
    const struct packet *packet = &passenger->packet;
    uint32_t size = passenger_payload_size(passenger), count = passenger_packets(passenger);
    for (uint32_t i = 0, at = 0; i < count; i++, at += size)
        *out++ = (struct traffic_packet){packet_destination(packet), packet->protocol, packet->port,
                                         (uint16_t)as_min(size, packet->payload_size - at),
                                         packet->payload + at};
    return out;
}

/* Parcels in a row for one site, and the packets among them that are to be annotated. */
struct run {
    struct passenger *start, *end;
    struct account *account;
    size_t first, count;
};

static struct run run_from(struct batch *batch, struct passenger *start)
{
    struct run run = {start, start, start->origin.account, .first = start->first};
    for (; run.end < batch->passengers + batch->passenger_count &&
           run.end->origin.account == run.account;
         run.end++)
        run.count += run.end->passage == PASSAGE_ANNOTATED ? passenger_packets(run.end) : 0;
    return run;
}

void batch_ask(struct batch *batch)
{
    struct traffic_packet *next = batch->packets;
    for (struct passenger *passenger = batch->passengers;
         passenger < batch->passengers + batch->passenger_count; passenger++) {
        passenger->first = (uint16_t)(next - batch->packets);
        if (passenger->passage == PASSAGE_ANNOTATED && !passenger->origin.account->keeper)
            passenger->passage = PASSAGE_NO_TOKEN;
        if (passenger->passage == PASSAGE_ANNOTATED)
            next = describe(passenger, next);
    }
    struct run run = run_from(batch, batch->passengers);
    if (run.count)
        keeper_begin(run.account->keeper, batch->packets, run.count);
}

static void collect(struct batch *batch, const struct run *run)
{
    struct keeper *keeper = run->account->keeper;
    const struct traffic_packet *packets = batch->packets + run->first;
    struct as_trailer *trailers = batch->trailers + run->first;
    bool is_begun = run->start == batch->passengers; /* batch_ask() begins the first run alone */
    if (is_begun ? keeper_finish(keeper, packets, run->count, trailers)
                 : keeper_annotate(keeper, packets, run->count, trailers)) {
        run->account->digest = trailers[run->count - 1].stamp.digest;
        return;
    }
    for (struct passenger *passenger = run->start; passenger < run->end; passenger++)
        passenger->passage =
            passenger->passage == PASSAGE_ANNOTATED ? PASSAGE_NO_TOKEN : passenger->passage;
}

void batch_collect(struct batch *batch)
{
    for (struct passenger *next = batch->passengers;
         next < batch->passengers + batch->passenger_count;) {
        struct run run = run_from(batch, next);
        if (run.count)
            collect(batch, &run);
        next = run.end;
    }
}

/* `trailers` may be NULL. */
static void dispatch(const struct shipper *shipper, struct passenger *passenger,
                     const struct as_trailer *trailers)
{
    struct packet *packet = &passenger->packet;
    if (passenger->segment_size) {
        train_ship(shipper, passenger, trailers);
        return;
    }
    if (trailers) {
        if (packet->protocol == AS_TCP)
            packet_set_tcp_options(packet, passenger->options, passenger->options_size);
        packet_append(packet, trailers, sizeof *trailers);
        passenger->frame = packet_frame(packet, passenger->frame.data);
    }
    if (trailers || !passenger->is_probe)
        ship(shipper, &(struct shipment){.tag = passenger->origin.tag, .start = passenger->frame});
}

void batch_ship(struct batch *batch, const struct shipper *shipper, uint64_t now_ms)
{
    for (struct passenger *passenger = batch->passengers;
         passenger < batch->passengers + batch->passenger_count; passenger++) {
        if (!passenger->is_probe) {
            passenger->origin.account->passages[passenger->passage] += passenger_packets(passenger);
            passenger->origin.account->last_ms[passenger->passage] = now_ms;
        }
        dispatch(shipper, passenger,
                 passenger->passage == PASSAGE_ANNOTATED ? batch->trailers + passenger->first
                                                         : NULL);
    }
    batch->passenger_count = batch->packet_count = batch->size = 0;
}
