/* Serves /metrics for Prometheus. It is plain HTTP with no password, so keep it on a private
 * address. */
#ifndef LIB_DAEMON_METRICS_H
#define LIB_DAEMON_METRICS_H

#include <event2/buffer.h>
#include <event2/event.h>

#include "lib/base/address.h"

enum {
    METRICS_CLIENTS = 32,
};

struct metrics {
    void (*print)(void *context, struct evbuffer *out);
    void *context;
    struct evhttp *server;
    struct bufferevent *clients[METRICS_CLIENTS]; /* the latest, as a ring */
    size_t client_count;
};

/* A struct endpoint; a value_parser. */
bool value_metrics_address(const char *text, void *field, struct error *error);

bool metrics_listen(struct metrics *metrics, struct event_base *loop,
                    const struct endpoint *address, struct error *error);
/* Also if it never listened. */
void metrics_close(struct metrics *metrics);

/* Each name gets "assayer_" before it. One that ends in "_total" is a counter, any other a gauge.
 */
void metric_family(struct evbuffer *out, const char *name, const char *help);
void metric(struct evbuffer *out, const char *name, uint64_t value, const char *labels, ...)
    PRINTF_LIKE(4, 5);
/* A family of one, with no labels. */
void metric_alone(struct evbuffer *out, const char *name, const char *help, uint64_t value);

#endif
