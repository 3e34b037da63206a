/* Batches: each segment's trailer is for its own bytes and its own site. */
#include "agent/path/batch.h"
#include "agent/path/steer.h"
#include "lib/packet/edit.h"
#include "tests/unit/support/support.h"

static struct batch batch;
static struct toy_site sites[2];
static struct account accounts[3]; /* the last has no keeper */
static uint8_t stream[1 << 18];
static uint32_t shipped; /* bytes of it */

static void check_trailer(size_t site, const struct packet *packet, const uint8_t *data,
                          size_t size)
{
    const struct as_trailer *trailer = (const struct as_trailer *)(data + size);
    struct as_mac_header header;
    uint8_t tag[16];
    as_mac_header_fill(&header, packet_destination(packet), AS_TCP, packet->port, &trailer->stamp);
    oracle_cmac(sites[site].granted.sender_key, &header, (struct span){data, size}, tag);
    assert_memory_equal(trailer->tag, tag, AS_TAG_SIZE);
    assert_int_equal(as_get16(&trailer->tail.length), size);
}

/* Cuts a shipment up as the kernel would. */
static void receive(void *context, const struct shipment *shipment)
{
    (void)context;
    static uint8_t bytes[MAX_FRAME];
    uint8_t *end = mempcpy(bytes, shipment->start.data, shipment->start.size);
    for (size_t i = 0; i < shipment->rest_count; i++)
        end = mempcpy(end, shipment->rest[i].iov_base, shipment->rest[i].iov_len);
    struct packet packet;
    assert_true(
        packet_parse(&packet, LINK_ETHERNET, (struct frame){bytes, (uint32_t)(end - bytes)}));
    if (!packet.transport)
        fail_msg("its lengths are wrong\n");
    assert_ptr_equal(packet.payload + packet.payload_size, end);
    assert_int_equal(as_get32(&((struct as_tcp *)packet.transport)->sequence), shipped);

    size_t site = shipment->tag & TAG_SITE_MASK, added = site < 2 ? sizeof(struct as_trailer) : 0;
    size_t stride = shipment->segment_size ? shipment->segment_size : packet.payload_size;
    assert_true(!shipment->segment_size || stride < packet.payload_size);
    assert_int_equal(!!(shipment->tag & TAG_TRAILERS), added && shipment->segment_size);
    for (const uint8_t *at = packet.payload; at < end; at += stride) {
        size_t size = as_min(stride, (size_t)(end - at)) - added;
        assert_memory_equal(at, stream + shipped, size);
        if (added)
            check_trailer(site, &packet, at, size);
        shipped += (uint32_t)size;
    }
}

/* Returns its size. */
static uint32_t add_train(uint32_t sequence)
{
    uint16_t site = (uint16_t)chance(3), segment_size = (uint16_t)(256 + chance(9000));
    uint32_t size = chance(2) ? 65400 + (uint32_t)chance(70) : 1 + (uint32_t)chance(20000);
    const char *to = chance(2) ? "198.51.100.2:443" : "[2001:db8::2]:443";
    struct packet packet;
    uint8_t *space = batch_space(&batch);
    packet_build(&packet, space,
                 &(struct blueprint){.source = endpoint_of(to),
                                     .destination = endpoint_of(to),
                                     .protocol = AS_TCP,
                                     .payload = {stream + sequence, size}});
    as_put32(&((struct as_tcp *)packet.transport)->sequence, sequence);
    struct passenger *passenger =
        batch_add(&batch, (struct origin){&accounts[site], site, 9500, AS_SCHEME_SYMMETRIC, true},
                  packet_frame(&packet, space).size, segment_size);
    passenger->passage = PASSAGE_ANNOTATED;
    passenger->options_size = 4;
    return size;
}

TEST(trains_of_any_size_for_several_sites_arrive_in_order)
{
    struct error error;
    for (size_t i = 0; i < 2; i++) {
        toy_site_init(&sites[i], NOW_MS, 600);
        accounts[i].keeper = keeper_new(AS_TIER_PROCESS);
        assert_done(toy_site_admit(&sites[i], accounts[i].keeper, &error));
    }
    chance_fill(stream, sizeof stream);
    for (int round = 0; round < 300; round++) {
        uint32_t added = shipped = 0;
        while (!batch_is_full(&batch))
            added += add_train(added);
        batch_ask(&batch);
        batch_collect(&batch);
        batch_ship(&batch, &(struct shipper){receive, NULL}, 1);
        assert_int_equal(shipped, added);
    }
    assert_true(accounts[2].passages[PASSAGE_NO_TOKEN] > 0 &&
                accounts[2].passages[PASSAGE_ANNOTATED] == 0);
    for (size_t i = 0; i < 2; i++) {
        keeper_free(accounts[i].keeper);
        toy_site_free(&sites[i]);
    }
}

RUN_TESTS(CASE(trains_of_any_size_for_several_sites_arrive_in_order))
