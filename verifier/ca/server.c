#include "verifier/ca/server.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"

struct client {
    struct ca_server *server;
    struct bufferevent *stream;
    struct enrolment enrolment;
    TAILQ_ENTRY(client) link;
};

static void dismiss(struct client *client)
{
    TAILQ_REMOVE(&client->server->clients, client, link);
    client->server->client_count--;
    bufferevent_free(client->stream);
    explicit_bzero(client, sizeof *client);
    free(client);
}

static void on_trouble(struct bufferevent *stream, short events, void *client)
{
    (void)stream;
    ERR_clear_error();
    if (events != BEV_EVENT_CONNECTED)
        dismiss(client);
}

static void on_sent(struct bufferevent *stream, void *context)
{
    (void)stream;
    struct client *client = context;
    if (client->enrolment.stage == ENROLMENT_OVER)
        dismiss(client);
}

static void on_input(struct bufferevent *stream, void *context)
{
    struct client *client = context;
    struct evbuffer *input = bufferevent_get_input(stream);
    struct as_enrol_header header;
    if (evbuffer_copyout(input, &header, sizeof header) < (ssize_t)sizeof header)
        return;
    size_t size = sizeof header + as_get16(&header.size);
    if (size > sizeof header + AS_MAX_ENROL_BODY || client->enrolment.stage == ENROLMENT_OVER) {
        dismiss(client);
        return;
    }
    const uint8_t *message = evbuffer_pullup(input, (ssize_t)size);
    if (!message)
        return;

    uint8_t body[AS_MAX_ENROL_BODY];
    struct writer answer = WRITER_ON(body);
    struct as_enrol_header reply = {.version = AS_ENROL_VERSION};
    reply.type = authority_answer(client->server->authority, &client->enrolment, &header,
                                  (struct span){message + sizeof header, size - sizeof header},
                                  clock_unix_seconds(), &answer);
    as_put16(&reply.size, (uint16_t)answer.size);
    evbuffer_drain(input, size);
    bufferevent_write(stream, &reply, sizeof reply);
    bufferevent_write(stream, body, answer.size);
}

static void on_client(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *peer,
                      int peer_size, void *context)
{
    (void)peer;
    (void)peer_size;
    static const struct timeval patience = {.tv_sec = CA_CLIENT_SECONDS};
    struct ca_server *server = context;
    if (server->client_count == CA_MAX_CLIENTS)
        dismiss(TAILQ_FIRST(&server->clients));
    SSL *tls = SSL_new(server->tls);
    struct bufferevent *stream =
        tls ? bufferevent_openssl_socket_new(evconnlistener_get_base(listener), fd, tls,
                                             BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
            : NULL;
    if (!stream) {
        close(fd);
        return;
    }
    struct client *client = must_allocate(1, sizeof *client);
    *client = (struct client){.server = server, .stream = stream};
    TAILQ_INSERT_TAIL(&server->clients, client, link);
    server->client_count++;
    bufferevent_setcb(stream, on_input, on_sent, on_trouble, client);
    bufferevent_set_timeouts(stream, &patience, &patience);
    bufferevent_enable(stream, EV_READ | EV_WRITE);
}

/* Agents pin the key, so the certificate is only its wrapper. */
static SSL_CTX *make_tls(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    SSL_CTX *tls = SSL_CTX_new(TLS_server_method());
    crypto_require(
        certificate && tls && X509_set_pubkey(certificate, key) &&
            X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
            ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") &&
            X509_sign(certificate, key, EVP_sha256()) &&
            SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) && SSL_CTX_set_num_tickets(tls, 0) &&
            SSL_CTX_use_certificate(tls, certificate) && SSL_CTX_use_PrivateKey(tls, key),
        "setting up TLS");
    X509_free(certificate);
    return tls;
}

bool ca_server_start(struct ca_server *server, const struct authority *authority,
                     struct event_base *loop, int fd, struct error *error)
{
    *server = (struct ca_server){.authority = authority, .tls = make_tls(authority->key)};
    TAILQ_INIT(&server->clients);
    server->listener =
        evconnlistener_new(loop, on_client, server, LEV_OPT_CLOSE_ON_FREE, SOMAXCONN, fd);
    return server->listener || fail_errno(error, "cannot listen");
}

void ca_server_stop(struct ca_server *server)
{
    for (struct client *client = TAILQ_FIRST(&server->clients), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        dismiss(client);
    }
    evconnlistener_free(server->listener);
    SSL_CTX_free(server->tls);
}
