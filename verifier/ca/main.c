/* assayer-ca: certifies one attestation key for each genuine TPM and site. */
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/config/ini.h"
#include "lib/daemon/daemon.h"
#include "lib/daemon/site.h"
#include "verifier/ca/server.h"

struct config {
    struct site_config site;
    struct endpoint listen;
    char key[PATH_MAX], roots[PATH_MAX], intermediates[PATH_MAX], database[PATH_MAX];
    char user[AS_MAX_NAME];
    uint64_t certificate_ms;
};

static const struct setting ca_settings[] = {
    {"listen", value_ca_address, offsetof(struct config, listen), .flags = REQUIRED},
    {"key", value_text, offsetof(struct config, key), .flags = REQUIRED | PATH},
    {"ek-roots", value_text, offsetof(struct config, roots), .flags = REQUIRED | PATH},
    {"ek-intermediates", value_text, offsetof(struct config, intermediates), .flags = PATH},
    {"database", value_text, offsetof(struct config, database), .flags = REQUIRED | PATH},
    {"certificate-lifetime", value_lifetime, offsetof(struct config, certificate_ms), .flags = 0},
    {"user", value_name, offsetof(struct config, user), .flags = 0},
    {0}};
static const struct setting site_settings[] = {SITE_FILE(policy), SITE_FILE(owner), {0}};
static const struct section_kind sections[] = {
    {"ca", ca_settings, .required = true},
    {"site", site_settings, site_open_only, .named = true, .required = true},
    {0}};

static bool load_identity(const struct config *config, struct authority *authority,
                          struct error *error)
{
    struct policy *policy = site_load_policy(&config->site, error);
    if (!policy)
        return false;
    struct as_public_key listed = policy->ca_key;
    authority->site = policy->site;
    policy_free(policy);
    authority->key = key_load_private(config->key, error);
    if (!authority->key)
        return false;
    struct as_public_key own = key_public(authority->key);
    return span_equal(SPAN_OF(own), SPAN_OF(listed)) ||
           fail(error, "%s is not the key of the policy's [ca]", config->key);
}

static bool load(const char *path, struct config *config, struct authority *authority,
                 struct error *error)
{
    config->certificate_ms = MS_PER_SECOND * 7 * 24 * 60 * 60;
    if (!ini_read_file(path, sections, config, error) || !load_identity(config, authority, error) ||
        !ek_trust_load(&authority->makers, config->roots,
                       config->intermediates[0] ? config->intermediates : NULL, error))
        return false;
    if (authority->makers.root_count == 0)
        log_warning("%s holds no certificate, so no TPM can enrol", config->roots);
    authority->certificate_seconds = (uint32_t)(config->certificate_ms / MS_PER_SECOND);
    return true;
}

static bool serve(const struct config *config, struct authority *authority, struct error *error)
{
    struct event_base *loop = daemon_loop(error);
    int fd = loop ? endpoint_bind(&config->listen, SOCK_STREAM, error) : -1;
    if (fd < 0 || !daemon_drop_privileges(config->user, 0, error))
        return false;
    struct ca_server server;
    authority->registry = registry_open(config->database, error);
    if (!authority->registry || !ca_server_start(&server, authority, loop, fd, error))
        return false;
    log_info("ready at %s", endpoint_text(&config->listen).text);
    event_base_dispatch(loop);
    ca_server_stop(&server);
    event_base_free(loop);
    return true;
}

int main(int argc, char **argv)
{
    static struct config config;
    static struct authority authority;
    struct daemon_options options;
    struct error error;
    daemon_arguments("Certifies one attestation key for each genuine TPM.", argc, argv, &options);
    bool ok = load(options.config, &config, &authority, &error) &&
              (options.check ? daemon_checked(&options) : serve(&config, &authority, &error));
    sqlite3_close(authority.registry);
    ek_trust_free(&authority.makers);
    EVP_PKEY_free(authority.key);
    return ok ? EXIT_DONE : report(&error, EXIT_UNUSABLE);
}
