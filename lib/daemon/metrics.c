#include "lib/daemon/metrics.h"

#include <event2/bufferevent.h>
#include <event2/http.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

enum {
    PATIENCE_SECONDS = 10,
    METRICS_PORT = 7472,
    MAX_HEADERS = 8192,
};

bool value_metrics_address(const char *text, void *field, struct error *error)
{
    return endpoint_parse(text, METRICS_PORT, field, error);
}

static void on_request(struct evhttp_request *request, void *context)
{
    const struct metrics *metrics = context;
    metrics->print(metrics->context, evhttp_request_get_output_buffer(request));
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "text/plain; version=0.0.4");
    evhttp_send_reply(request, HTTP_OK, "OK", NULL);
}

/* The newest client puts out the oldest, so idle ones cannot use up the daemon's descriptors. */
static struct bufferevent *on_client(struct event_base *loop, void *context)
{
    struct metrics *metrics = context;
    struct bufferevent **place = &metrics->clients[metrics->client_count++ % METRICS_CLIENTS];
    if (*place) {
        shutdown(bufferevent_getfd(*place), SHUT_RDWR);
        bufferevent_decref(*place);
    }
    *place = bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE);
    if (*place)
        bufferevent_incref(*place);
    return *place;
}

bool metrics_listen(struct metrics *metrics, struct event_base *loop,
                    const struct endpoint *address, struct error *error)
{
    int fd = endpoint_bind(address, SOCK_STREAM, error);
    if (fd < 0)
        return fail_in(error, "metrics");
    metrics->server = evhttp_new(loop);
    if (!metrics->server || listen(fd, METRICS_CLIENTS) < 0 ||
        evhttp_accept_socket(metrics->server, fd) < 0 ||
        evhttp_set_cb(metrics->server, "/metrics", on_request, metrics) < 0)
        return fail_errno(error, "cannot serve metrics");
    evhttp_set_bevcb(metrics->server, on_client, metrics);
    evhttp_set_allowed_methods(metrics->server, EVHTTP_REQ_GET);
    evhttp_set_timeout(metrics->server, PATIENCE_SECONDS);
    evhttp_set_max_headers_size(metrics->server, MAX_HEADERS);
    evhttp_set_max_body_size(metrics->server, 0);
    return true;
}

void metrics_close(struct metrics *metrics)
{
    if (metrics->server)
        evhttp_free(metrics->server);
    for (size_t i = 0; i < METRICS_CLIENTS; i++)
        if (metrics->clients[i])
            bufferevent_decref(metrics->clients[i]);
}

void metric_family(struct evbuffer *out, const char *name, const char *help)
{
    const char *last_word = strrchr(name, '_');
    evbuffer_add_printf(out, "# HELP assayer_%s %s\n# TYPE assayer_%s %s\n", name, help, name,
                        last_word && strcmp(last_word, "_total") == 0 ? "counter" : "gauge");
}

void metric(struct evbuffer *out, const char *name, uint64_t value, const char *labels, ...)
{
    va_list values;
    va_start(values, labels);
    evbuffer_add_printf(out, "assayer_%s{", name);
    evbuffer_add_vprintf(out, labels, values);
    evbuffer_add_printf(out, "} %" PRIu64 "\n", value);
    va_end(values);
}

void metric_alone(struct evbuffer *out, const char *name, const char *help, uint64_t value)
{
    metric_family(out, name, help);
    evbuffer_add_printf(out, "assayer_%s %" PRIu64 "\n", name, value);
}
