/* assayer-relay: an SMTP server for this machine's mail programs. It annotates each message, and
 * hands it on. Each client has a process of its own. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/smtp/dialogue.h"
#include "lib/base/address.h"
#include "lib/base/log.h"
#include "lib/config/ini.h"
#include "lib/daemon/daemon.h"

enum {
    USUAL_PORT = 2525,
    MOST_CLIENTS = 32,
    IDLE_SECONDS = 300,
};

struct relay {
    struct next_hop hop; /* first, for its settings */
    struct endpoint listen;
    char user[AS_MAX_NAME];
    unsigned clients;
};

/* It asks for no password, so any other would make it an open relay. */
static bool value_local_address(const char *text, void *field, struct error *error)
{
    return endpoint_parse(text, USUAL_PORT, field, error) &&
           (address_is_loopback(&((struct endpoint *)field)->address) ||
            fail(error, "it must be a loopback address, such as 127.0.0.1"));
}

static bool close_relay(void *target, struct error *error)
{
    struct next_hop *hop = target;
    if (next_hop_local_port(hop) == ((struct relay *)target)->listen.port)
        return fail(error, "its next-hop has its own port, so mail would go round in a circle");
    return (!next_hop_is_program(hop) ||
            fail(error, "the relay's next-hop must be an SMTP server")) &&
           next_hop_prepare(hop, error);
}

static bool read_config(struct relay *relay, const char *path, struct error *error)
{
    static const struct setting settings[] = {
        {"listen", value_local_address, offsetof(struct relay, listen), .flags = 0},
        {"user", value_name, offsetof(struct relay, user), .flags = 0},
        NEXT_HOP_SETTINGS(REQUIRED),
        {0}};
    static const struct section_kind sections[] = {
        {"relay", settings, .close = close_relay, .required = true}, {0}};
    return value_local_address("127.0.0.1", &relay->listen, error) &&
           ini_read_file(path, sections, relay, error);
}

/* SIGTERM stays blocked, so that a message in progress is neither lost nor sent twice. */
static _Noreturn void serve_client(const struct relay *relay, int fd)
{
    static const struct timeval patience = {.tv_sec = IDLE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    FILE *in = fdopen(fd, "r"), *out = fdopen(dup(fd), "w");
    if (in && out)
        dialogue_hold(in, out, &relay->hop, next_hop_send);
    _exit(EXIT_DONE);
}

static void on_client(evutil_socket_t listener, short events, void *context)
{
    (void)events;
    static const char busy[] = "421 Too many clients; try again\r\n";
    struct relay *relay = context;
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        relay->clients--;
    pid_t child = relay->clients < MOST_CLIENTS ? fork() : -1;
    if (child == 0) {
        close(listener);
        serve_client(relay, fd);
    }
    if (child > 0)
        relay->clients++;
    else
        send(fd, busy, strlen(busy), MSG_DONTWAIT);
    close(fd);
}

static bool serve(struct relay *relay, struct error *error)
{
    struct event_base *loop = daemon_loop(error);
    int fd = loop ? endpoint_bind(&relay->listen, SOCK_STREAM, error) : -1;
    if (fd < 0 || (listen(fd, SOMAXCONN) < 0 && !fail_errno(error, "cannot listen")) ||
        !daemon_drop_privileges(relay->user, 0, error))
        return false;
    struct event *clients = daemon_watch(loop, fd, on_client, relay);
    log_info("ready at %s, for %s", endpoint_text(&relay->listen).text, relay->hop.place);
    daemon_tell_ready();
    event_base_dispatch(loop);
    event_free(clients);
    event_base_free(loop);
    return true;
}

int main(int argc, char **argv)
{
    static struct relay relay = {.user = "nobody"};
    struct daemon_options options;
    struct error error;
    daemon_arguments("relay", "Takes this machine's mail by SMTP, annotates it, and hands it on.",
                     argc, argv, &options);
    bool ok = read_config(&relay, options.config, &error) &&
              (options.check ? daemon_has_user(relay.user, &error) && daemon_checked(&options)
                             : serve(&relay, &error));
    return ok ? EXIT_DONE : report(&error, EXIT_UNUSABLE);
}
