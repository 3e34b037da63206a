#include "agent/path/relay.h"

#include "agent/path/keepalive.h"
#include "lib/base/clock.h"
#include "lib/daemon/daemon.h"

enum {
    BATCHES_PER_TURN = 64, /* so that a transfer cannot keep a command or a signal waiting */
};

static void take(struct relay *relay, const struct arrival *arrival, uint64_t now_ms)
{
    struct annotator *annotator = &relay->annotator;
    if (arrival->tag & TAG_INBOUND) {
        if (annotator_inbound(annotator, arrival->frame, now_ms))
            tap_write(&relay->steering.tap,
                      &(struct shipment){.tag = arrival->tag, .start = arrival->frame});
        return;
    }
    struct account *account = &relay->accounts[arrival->tag & TAG_SITE_MASK];
    uint8_t scheme = account->keeper ? keeper_scheme(account->keeper) : AS_SCHEME_NONE;
    struct origin origin = {account, arrival->tag,
                            (uint32_t)relay->steering.links[tag_link(arrival->tag)].mtu,
                            scheme ? scheme : AS_SCHEME_SYMMETRIC}; /* any, if it gets no trailer */
    annotator_outbound(
        annotator, batch_add(annotator->batch, origin, arrival->frame.size, arrival->segment_size),
        now_ms);
}

/* False once the TAP is empty. */
static bool fill(struct relay *relay, struct batch *batch, uint64_t now_ms)
{
    bool more = true;
    relay->annotator.batch = batch;
    for (int i = 0; more && i < BATCH_PASSENGERS && !batch_is_full(batch); i++) {
        struct arrival arrival;
        more = tap_read(&relay->steering.tap, batch_space(batch), &arrival);
        if (more && arrival.tag)
            take(relay, &arrival, now_ms);
    }
    relay->steering.state->waiting_since_ns = 0;
    return more;
}

/* While the module works on one batch, the last is shipped and the next is read. */
static void relay_turn(struct relay *relay)
{
    struct batch *asked = &relay->batches[0], *other = &relay->batches[1];
    bool more = fill(relay, asked, clock_steady_ms());
    batch_ask(asked);
    for (int i = 1; asked->passenger_count; i++) {
        uint64_t now_ms = clock_steady_ms();
        /* A lone packet does not wait for a second read; in a transfer more has come by now. */
        if (i < BATCHES_PER_TURN && (more || i > 1))
            fill(relay, other, now_ms);
        batch_collect(asked);
        batch_ask(other);
        batch_ship(asked, &relay->shipper, now_ms);
        struct batch *shipped = asked;
        asked = other;
        other = shipped;
    }
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct relay *relay = context;
    relay_turn(relay);
    if (relay->round && !evtimer_pending(relay->round, NULL))
        evtimer_add(relay->round, &relay->round_time);
}

static void on_round(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct relay *relay = context;
    if (keepalive_round(&relay->annotator.flows, &relay->shipper))
        evtimer_add(relay->round, &relay->round_time);
}

static void write_to(void *tap, const struct shipment *shipment)
{
    tap_write(tap, shipment);
}

bool relay_start(struct relay *relay, struct event_base *loop, uint32_t id, uint64_t keepalive_ms,
                 struct error *error)
{
    struct steering *steering = &relay->steering;
    if (!steering_start(steering, id, true, error)) {
        steering_stop(steering);
        return false;
    }
    relay->shipper = (struct shipper){write_to, &steering->tap};
    relay->readable = daemon_watch(loop, steering->tap.fd, on_readable, relay);
    /* A connection that falls silent just after a round is nudged two rounds later. */
    relay->round_time = daemon_interval(keepalive_ms / 2);
    relay->round = keepalive_ms ? daemon_timer(loop, on_round, relay) : NULL;
    return true;
}

void relay_stop(struct relay *relay)
{
    event_free(relay->readable);
    if (relay->round)
        event_free(relay->round);
    steering_stop(&relay->steering);
}
