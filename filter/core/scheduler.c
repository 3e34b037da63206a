#include "filter/core/scheduler.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "lib/base/clock.h"

enum {
    FIRST_RESERVED = QUEUE_LEGACY,
    RESERVED_COUNT = QUEUE_COUNT - FIRST_RESERVED,
    ZONES_PER_RELEASE = 64, /* bounds the time that one call takes */
};

static const double neighbour_share = 0.01;
/* Unused rate is saved up for this long, to make up for a worker that was kept waiting. */
static const double burst_ns = 5e6;

/* A packet may go while the credit is positive, and may leave it negative. */
struct bucket {
    double credit; /* bytes */
    double bytes_per_ns;
};

struct fifo {
    struct parcel *head, *tail;
    uint64_t bytes;
    uint32_t count;
};

struct shaper {
    struct bucket link;
    uint64_t link_filled_ns;
    uint32_t waiting; /* the queues that hold something, a bit each */
    uint64_t byte_limit, delay_ns;
    struct bucket reserved[RESERVED_COUNT];
    uint64_t reserved_filled_ns;
    struct fifo queues[QUEUE_COUNT];
    STAILQ_ENTRY(shaper) turn;
};

struct scheduler {
    struct shaper *shapers;
    STAILQ_HEAD(, shaper) backlogged; /* the shapers with something waiting, in turn */
    uint32_t backlogged_count, held, capacity;
};

static struct bucket full_bucket(double bytes_per_ns)
{
    return (struct bucket){bytes_per_ns * burst_ns, bytes_per_ns};
}

static void fill(struct bucket *bucket, uint64_t elapsed_ns)
{
    double credit = bucket->credit + (double)elapsed_ns * bucket->bytes_per_ns;
    double most = bucket->bytes_per_ns * burst_ns;
    bucket->credit = credit < most ? credit : most;
}

static void fill_link(struct shaper *shaper, uint64_t now_ns)
{
    if (now_ns == shaper->link_filled_ns)
        return;
    fill(&shaper->link, now_ns - shaper->link_filled_ns);
    shaper->link_filled_ns = now_ns;
}

static void init_shaper(struct shaper *shaper, const struct zone *zone)
{
    double bytes_per_ns = (double)zone->rate / 8 / NS_PER_SECOND;
    shaper->link = full_bucket(bytes_per_ns);
    shaper->delay_ns = zone->delay_ms * NS_PER_MS;
    /* Half the delay, so that a queue served at the full rate loses nothing that it admitted. */
    shaper->byte_limit = (uint64_t)(bytes_per_ns * (double)shaper->delay_ns / 2);
    struct bucket *reserved = shaper->reserved;
    reserved[QUEUE_LEGACY - FIRST_RESERVED] = full_bucket(bytes_per_ns * zone->legacy_share);
    reserved[QUEUE_VERIFIER - FIRST_RESERVED] = full_bucket(bytes_per_ns * zone->verifier_share);
    reserved[QUEUE_NEIGHBOURS - FIRST_RESERVED] = full_bucket(bytes_per_ns * neighbour_share);
}

struct scheduler *scheduler_new(const struct rules *rules, uint32_t capacity)
{
    struct scheduler *scheduler = must_allocate(1, sizeof *scheduler);
    scheduler->capacity = capacity;
    scheduler->shapers = must_allocate(rules->zone_count, sizeof *scheduler->shapers);
    STAILQ_INIT(&scheduler->backlogged);
    for (size_t i = 0; i < rules->zone_count; i++)
        init_shaper(&scheduler->shapers[i], rules->zones[i].zone);
    return scheduler;
}

void scheduler_free(struct scheduler *scheduler)
{
    if (scheduler)
        free(scheduler->shapers);
    free(scheduler);
}

enum admission scheduler_offer(struct scheduler *scheduler, struct parcel *parcel, uint64_t now_ns)
{
    struct shaper *shaper = &scheduler->shapers[parcel->zone];
    if (!shaper->waiting) {
        fill_link(shaper, now_ns);
        if (shaper->link.credit > 0) {
            shaper->link.credit -= parcel->size;
            return ADMIT_SEND;
        }
    }

    /* A queue may grow only while it is shorter than the space that is left. However many queues
     * are flooded, some space stays for the rest. */
    struct fifo *fifo = &shaper->queues[parcel->queue];
    if (fifo->bytes > shaper->byte_limit || fifo->count >= scheduler->capacity - scheduler->held)
        return ADMIT_FULL;

    parcel->next = NULL;
    parcel->arrived_ns = now_ns;
    *(fifo->head ? &fifo->tail->next : &fifo->head) = parcel;
    fifo->tail = parcel;
    fifo->bytes += parcel->size;
    fifo->count++;
    scheduler->held++;
    if (!shaper->waiting) {
        STAILQ_INSERT_TAIL(&scheduler->backlogged, shaper, turn);
        scheduler->backlogged_count++;
    }
    shaper->waiting |= 1U << parcel->queue;
    return ADMIT_HELD;
}

static struct parcel *pop(struct shaper *shaper, int queue, bool expired)
{
    struct fifo *fifo = &shaper->queues[queue];
    struct parcel *parcel = fifo->head;
    fifo->head = parcel->next;
    fifo->bytes -= parcel->size;
    if (--fifo->count == 0)
        shaper->waiting &= ~(1U << queue);
    parcel->expired = expired;
    return parcel;
}

static struct parcel *pop_next_due(struct shaper *shaper)
{
    for (int queue = QUEUE_COUNT - 1; queue >= FIRST_RESERVED; queue--) {
        struct bucket *share = &shaper->reserved[queue - FIRST_RESERVED];
        if (shaper->waiting >> queue & 1 && share->credit > 0) {
            share->credit -= shaper->queues[queue].head->size;
            return pop(shaper, queue, false);
        }
    }
    return pop(shaper, __builtin_ctz(shaper->waiting), false);
}

static size_t release_from(struct shaper *shaper, uint64_t now_ns, struct parcel **parcels,
                           size_t limit)
{
    size_t count = 0;
    for (uint32_t waiting = shaper->waiting; waiting; waiting &= waiting - 1) {
        int queue = __builtin_ctz(waiting);
        const struct fifo *fifo = &shaper->queues[queue];
        while (count < limit && fifo->head && now_ns - fifo->head->arrived_ns > shaper->delay_ns)
            parcels[count++] = pop(shaper, queue, true);
    }

    fill_link(shaper, now_ns);
    for (int i = 0; i < RESERVED_COUNT; i++)
        fill(&shaper->reserved[i], now_ns - shaper->reserved_filled_ns);
    shaper->reserved_filled_ns = now_ns;
    for (; count < limit && shaper->waiting && shaper->link.credit > 0; count++) {
        parcels[count] = pop_next_due(shaper);
        shaper->link.credit -= parcels[count]->size;
    }
    return count;
}

size_t scheduler_release(struct scheduler *scheduler, uint64_t now_ns, struct parcel **parcels,
                         size_t limit)
{
    size_t count = 0;
    uint32_t turns = scheduler->backlogged_count;
    for (turns = turns < ZONES_PER_RELEASE ? turns : ZONES_PER_RELEASE; turns && count < limit;
         turns--) {
        struct shaper *shaper = STAILQ_FIRST(&scheduler->backlogged);
        STAILQ_REMOVE_HEAD(&scheduler->backlogged, turn);
        count += release_from(shaper, now_ns, parcels + count, limit - count);
        if (shaper->waiting)
            STAILQ_INSERT_TAIL(&scheduler->backlogged, shaper, turn);
        else
            scheduler->backlogged_count--;
    }
    scheduler->held -= (uint32_t)count;
    return count;
}
