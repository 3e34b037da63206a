#include "verifier/token/publisher.h"

#include <event2/buffer.h>

static void on_input(void *context, struct guest *guest)
{
    const struct publisher *publisher = context;
    struct {
        as_be32 size;
        struct as_policy_request request;
    } message;
    if (evbuffer_get_length(bufferevent_get_input(guest->stream)) < sizeof message)
        return;
    bufferevent_read(guest->stream, &message, sizeof message);
    if (as_get32(&message.size) != sizeof message.request ||
        as_attest_type_of(&message.request, sizeof message.request) != AS_POLICY_REQUEST) {
        lobby_dismiss(guest);
        return;
    }
    bool has_it = span_equal(SPAN_OF(message.request.site), SPAN_OF(publisher->policy->site)) &&
                  as_get64(&message.request.serial) >= publisher->policy->serial;
    size_t size = has_it ? 0 : publisher->text.size;
    struct as_attest_header header = as_attest_header_for(AS_POLICY);
    as_put32(&message.size, (uint32_t)(sizeof header + size));
    struct evbuffer *output = bufferevent_get_output(guest->stream);
    evbuffer_add(output, &message.size, sizeof message.size);
    evbuffer_add(output, &header, sizeof header);
    if (size)
        evbuffer_add_reference(output, publisher->text.data, size, NULL, NULL);
    guest->is_served = true;
}

bool publisher_start(struct publisher *publisher, struct event_base *loop,
                     const struct endpoint *address, struct error *error)
{
    publisher->lobby = (struct lobby){on_input, .context = publisher};
    int fd = endpoint_bind(address, SOCK_STREAM, error);
    return fd >= 0 && lobby_open(&publisher->lobby, loop, fd, error);
}

void publisher_stop(struct publisher *publisher)
{
    lobby_close(&publisher->lobby);
}
