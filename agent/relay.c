#include "agent/relay.h"

#include "lib/base/clock.h"
#include "lib/daemon/daemon.h"

enum {
    FRAMES_PER_TURN = 256, /* so that neither direction starves the other, or the lease */
};

static bool next_frame(struct relay *relay, const struct tap *tap, struct frame *frame)
{
    frame->data = relay->buffer;
    return tap_read(tap, frame, ANNOTATOR_MAX_FRAME);
}

static void on_outbound(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct relay *relay = context;
    struct frame frame;
    uint64_t now_ms = clock_steady_ms();
    for (int i = 0; i < FRAMES_PER_TURN && next_frame(relay, &relay->steering.outbound, &frame);
         i++)
        annotator_outbound(&relay->annotator, frame, now_ms);
}

static void on_inbound(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    struct relay *relay = context;
    struct frame frame;
    uint64_t now_ms = clock_steady_ms();
    for (int i = 0; i < FRAMES_PER_TURN && next_frame(relay, &relay->steering.inbound, &frame); i++)
        if (annotator_inbound(&relay->annotator, frame, now_ms))
            tap_write(&relay->steering.inbound, frame);
}

static void send_frame(void *tap, struct frame frame)
{
    tap_write(tap, frame);
}

bool relay_start(struct relay *relay, struct event_base *loop, const char *interface,
                 const struct policy *policy, struct keeper *keeper, struct error *error)
{
    struct steering *steering = &relay->steering;
    if (!steering_start(steering, interface, policy, error)) {
        steering_stop(steering);
        return false;
    }
    relay->annotator.keeper = keeper;
    relay->annotator.mtu = (uint32_t)steering->interface.mtu;
    relay->annotator.send = send_frame;
    relay->annotator.context = &steering->outbound;
    relay->outbound = daemon_watch(loop, steering->outbound.fd, on_outbound, relay);
    relay->inbound = daemon_watch(loop, steering->inbound.fd, on_inbound, relay);
    return true;
}

void relay_refresh(struct relay *relay, const char *interface)
{
    struct interface found;
    if (interface_find(interface, &found, &(struct error){0}))
        relay->annotator.mtu = (uint32_t)found.mtu;
}

void relay_stop(struct relay *relay)
{
    event_free(relay->outbound);
    event_free(relay->inbound);
    steering_stop(&relay->steering);
}
