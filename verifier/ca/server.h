/* The Privacy CA's TLS connections. */
#ifndef VERIFIER_CA_SERVER_H
#define VERIFIER_CA_SERVER_H

#include <event2/listener.h>
#include <sys/queue.h>

#include "verifier/ca/authority.h"

enum {
    CA_MAX_CLIENTS = 512, /* a new one then takes the place of the oldest */
    CA_CLIENT_SECONDS = 60,
};

struct ca_server {
    const struct authority *authority;
    SSL_CTX *tls;
    struct evconnlistener *listener;
    TAILQ_HEAD(, client) clients;
    size_t client_count;
};

/* Takes over the bound socket `fd`. */
bool ca_server_start(struct ca_server *server, const struct authority *authority,
                     struct event_base *loop, int fd, struct error *error);
void ca_server_stop(struct ca_server *server);

#endif
