/* assayer-verifier: issues Sender Tokens over UDP, and hands out the policy over TCP. */
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/config/ini.h"
#include "lib/daemon/daemon.h"
#include "lib/daemon/site.h"
#include "verifier/token/issuer.h"
#include "verifier/token/publisher.h"

enum {
    DATAGRAMS_PER_TURN = 64, /* so that a flood cannot keep a signal waiting */
};

struct config {
    struct site_config site;
    struct endpoint listen;
    char identity[PATH_MAX], user[AS_MAX_NAME];
    uint64_t token_ms;
};

static const struct setting verifier_settings[] = {
    {"listen", value_verifier_address, offsetof(struct config, listen), .flags = REQUIRED},
    {"identity", value_text, offsetof(struct config, identity), .flags = REQUIRED | PATH},
    {"token-lifetime", value_lifetime, offsetof(struct config, token_ms), .flags = 0},
    {"user", value_name, offsetof(struct config, user), .flags = 0},
    {0}};
static const struct setting site_settings[] = {
    SITE_FILE(policy), SITE_FILE(owner), SITE_FILE(keys), {0}};
static const struct section_kind sections[] = {
    {"verifier", verifier_settings, .required = true},
    {"site", site_settings, site_open_only, .named = true, .required = true},
    {0}};

struct verifier {
    struct config config;
    struct policy *policy;
    struct keyring keyring;
    struct issuer issuer;
    struct publisher publisher;
};

static bool load(struct verifier *verifier, const char *path, struct error *error)
{
    struct config *config = &verifier->config;
    *config = (struct config){.user = "nobody", .token_ms = MS_PER_SECOND * 60 * 60};
    if (!ini_read_file(path, sections, config, error))
        return false;
    verifier->publisher.policy = verifier->policy =
        policy_load_with_text(config->site.policy, config->site.owner, clock_unix_seconds(),
                              &verifier->publisher.text, error);
    if (!verifier->policy || !keyring_load(&verifier->keyring, config->site.keys, error))
        return false;
    verifier->issuer = (struct issuer){
        .policy = verifier->policy,
        .key = &verifier->keyring.keys[verifier->keyring.count - 1], /* the newest */
        .identity = key_load_private(config->identity, error),
        .token_seconds = (uint32_t)(config->token_ms / MS_PER_SECOND),
    };
    return verifier->issuer.identity &&
           (issuer_start(&verifier->issuer, error) || fail_in(error, "%s", config->identity));
}

static void on_datagrams(evutil_socket_t fd, short events, void *issuer)
{
    (void)events;
    for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
        uint8_t datagram[AS_MAX_DATAGRAM], answer[AS_MAX_DATAGRAM];
        struct socket_address from = {.size = sizeof from.ipv6};
        ssize_t size = recvfrom(fd, datagram, sizeof datagram, 0, &from.any, &from.size);
        if (size < 0)
            return;
        struct endpoint peer = endpoint_from_socket(&from.any);
        size_t answer_size =
            issuer_answer(issuer, &peer, datagram, (size_t)size, clock_unix_ms(), answer);
        if (answer_size) /* if it is lost, the agent asks again */
            sendto(fd, answer, answer_size, 0, &from.any, from.size);
    }
}

static bool serve(struct verifier *verifier, struct error *error)
{
    struct event_base *loop = daemon_loop(error);
    int fd = loop ? endpoint_bind(&verifier->config.listen, SOCK_DGRAM, error) : -1;
    if (fd < 0)
        return false;
    if (!publisher_start(&verifier->publisher, loop, &verifier->config.listen, error))
        log_warning("%s on TCP, so endhosts cannot join or fetch the policy here", error->text);
    if (!daemon_drop_privileges(verifier->config.user, 0, error))
        return false;
    struct event *readable = daemon_watch(loop, fd, on_datagrams, &verifier->issuer);
    log_info("ready at %s for site %s", endpoint_text(&verifier->config.listen).text,
             verifier->policy->name);
    event_base_dispatch(loop);
    event_free(readable);
    publisher_stop(&verifier->publisher);
    event_base_free(loop);
    close(fd);
    return true;
}

int main(int argc, char **argv)
{
    static struct verifier verifier;
    struct daemon_options options;
    struct error error;
    daemon_arguments("Issues Sender Tokens against TPM quotes.", argc, argv, &options);
    bool ok = load(&verifier, options.config, &error) &&
              (options.check ? daemon_checked(&options) : serve(&verifier, &error));
    issuer_stop(&verifier.issuer);
    EVP_PKEY_free(verifier.issuer.identity);
    keyring_free(&verifier.keyring);
    contents_free(&verifier.publisher.text);
    policy_free(verifier.policy);
    return ok ? EXIT_DONE : report(&error, EXIT_UNUSABLE);
}
