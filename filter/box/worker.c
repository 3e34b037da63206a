#include "filter/box/worker.h"

#include <rte_ethdev.h>
#include <stdlib.h>

#include "lib/base/clock.h"

enum {
    /* After this many empty turns the worker naps. A ring holds what comes meanwhile. */
    IDLE_TURNS = 256,
    NAP_NS = 20000,
};

struct batch {
    struct rte_mbuf *mbufs[CHECK_BURST];
    uint16_t count;
};

static inline void bump(counter *total, uint64_t amount)
{
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline void put(struct batch *batch, struct rte_mbuf *mbuf)
{
    batch->mbufs[batch->count++] = mbuf;
}

static void transmit(struct worker *worker, uint16_t port, struct batch *batch)
{
    if (batch->count == 0)
        return;
    uint16_t sent = rte_eth_tx_burst(port, 0, batch->mbufs, batch->count);
    rte_pktmbuf_free_bulk(batch->mbufs + sent, batch->count - sent);
    bump(&worker->unsent, batch->count - sent);
}

/* The end of a parcel's stay: it goes on, or not. */
static inline void settle(struct worker *worker, struct parcel *parcel, bool send,
                          struct batch *onward)
{
    struct queue_counters *queue = &worker->zones[parcel->zone].queues[parcel->queue];
    if (send) {
        bump(&queue->sent, 1);
        bump(&queue->bytes_sent, parcel->size);
        put(onward, mbuf_of(parcel));
    } else {
        bump(&queue->dropped, 1);
        rte_pktmbuf_free(mbuf_of(parcel));
    }
}

static inline void dispatch(struct worker *worker, struct rte_mbuf *mbuf, struct outcome outcome,
                            uint64_t now_ns, struct batch *onward)
{
    if (outcome.queue == QUEUE_PASS) {
        bump(&worker->unprotected, 1);
        put(onward, mbuf);
        return;
    }
    struct zone_counters *zone = &worker->zones[outcome.zone];
    uint32_t size = as_size_on_wire(mbuf->pkt_len);
    bump(&zone->verdicts[outcome.verdict], 1);
    bump(&zone->bytes_in, size);
    if (!worker->priority)
        outcome.queue = QUEUE_LEGACY;
    if (outcome.queue == QUEUE_DROP) {
        rte_pktmbuf_free(mbuf);
        return;
    }
    struct parcel *parcel = parcel_of(mbuf);
    *parcel = (struct parcel){.size = size, .zone = outcome.zone, .queue = outcome.queue};
    enum admission admission = scheduler_offer(worker->scheduler, parcel, now_ns);
    if (admission != ADMIT_HELD)
        settle(worker, parcel, admission == ADMIT_SEND, onward);
}

/* Each of the three returns how many frames it handled. */

static size_t take_from_outside(struct worker *worker, uint64_t now_ns)
{
    struct rte_mbuf *mbufs[CHECK_BURST];
    struct frame frames[CHECK_BURST];
    struct outcome outcomes[CHECK_BURST];
    size_t count = rte_eth_rx_burst(worker->ports.outside, 0, mbufs, CHECK_BURST);
    if (count == 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct frame){rte_pktmbuf_mtod(mbufs[i], uint8_t *), mbufs[i]->data_len};
    check_burst(&worker->checker, frames, count, clock_unix_ms(), outcomes);

    struct batch onward;
    onward.count = 0;
    for (size_t i = 0; i < count; i++)
        dispatch(worker, mbufs[i], outcomes[i], now_ns, &onward);
    transmit(worker, worker->ports.inside, &onward);
    return count;
}

static size_t take_from_queues(struct worker *worker, uint64_t now_ns)
{
    struct parcel *parcels[CHECK_BURST];
    size_t count = scheduler_release(worker->scheduler, now_ns, parcels, CHECK_BURST);
    struct batch onward;
    onward.count = 0;
    for (size_t i = 0; i < count; i++)
        settle(worker, parcels[i], !parcels[i]->expired, &onward);
    transmit(worker, worker->ports.inside, &onward);
    return count;
}

static size_t take_from_inside(struct worker *worker)
{
    struct batch back;
    back.count = rte_eth_rx_burst(worker->ports.inside, 0, back.mbufs, CHECK_BURST);
    bump(&worker->returned, back.count);
    transmit(worker, worker->ports.outside, &back);
    return back.count;
}

void worker_run(struct worker *worker)
{
    /* The flag guards no data, so it needs no ordering. */
    for (unsigned idle = 0; !atomic_load_explicit(&worker->stop, memory_order_relaxed);) {
        uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
        size_t handled = take_from_outside(worker, now_ns);
        handled += take_from_queues(worker, now_ns);
        handled += take_from_inside(worker);
        if (handled)
            idle = 0;
        else if (idle < IDLE_TURNS)
            idle++;
        else
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
}

bool worker_init(struct worker *worker, const struct box_config *config, struct error *error)
{
    worker->priority = config->priority;
    worker->zones = must_allocate(config->rules->zone_count, sizeof *worker->zones);
    worker->scheduler = scheduler_new(config->rules, (uint32_t)config->queue_packets);
    worker->checker = (struct checker){.rules = config->rules,
                                       .replay = replay_new(config->replay_rate, true, error),
                                       .link = LINK_ETHERNET};
    mac_init(&worker->checker.mac, config->engine);
    if (!worker->checker.replay || !ports_open(&worker->ports, config, error))
        return false;
    worker->checker.earliest_ms = clock_unix_ms() + AS_WINDOW_MS;
    return true;
}

void worker_free(struct worker *worker)
{
    mac_free(&worker->checker.mac);
    replay_free(worker->checker.replay);
    scheduler_free(worker->scheduler);
    free(worker->zones);
}
