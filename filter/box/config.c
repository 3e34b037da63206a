#include "filter/box/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "filter/core/replay.h"
#include "lib/config/ini.h"

enum {
    LEAST_QUEUE_PACKETS = 1000,
    MOST_QUEUE_PACKETS = 10000000,
};

static bool close_filter(void *target, struct error *error)
{
    const struct box_config *config = target;
    if (strcmp(config->outside, config->inside) == 0)
        return fail(error, "outside and inside must be two ports");
    if (config->replay_rate < REPLAY_MIN_RATE || config->replay_rate > REPLAY_MAX_RATE)
        return fail(error, "replay-rate must be from %" PRIu64 " to %" PRIu64 " packets a second",
                    REPLAY_MIN_RATE, REPLAY_MAX_RATE);
    if (config->queue_packets < LEAST_QUEUE_PACKETS || config->queue_packets > MOST_QUEUE_PACKETS)
        return fail(error, "queue-packets must be from %d to %d", LEAST_QUEUE_PACKETS,
                    MOST_QUEUE_PACKETS);
    return true;
}

static void *open_site(void *document, const char *name, struct error *error)
{
    struct box_config *config = document;
    config->sites = must_grow(config->sites, config->site_count, sizeof *config->sites);
    return site_open_only(&config->sites[config->site_count++], name, error);
}

#define AT(field) offsetof(struct box_config, field)
static const struct setting filter_settings[] = {
    {"outside", value_text, AT(outside), .flags = REQUIRED},
    {"inside", value_text, AT(inside), .flags = REQUIRED},
    {"control", value_text, AT(control), .flags = REQUIRED | PATH},
    {"priority", value_flag, AT(priority), .flags = 0},
    {"replay-rate", value_count, AT(replay_rate), .flags = 0},
    {"queue-packets", value_count, AT(queue_packets), .flags = 0},
    {"engine", value_engine, AT(engine), .flags = 0},
    {"cpu", value_count, AT(cpu), .flags = 0},
    {"eal", value_text, AT(eal), .flags = 0},
    {"user", value_name, AT(user), .flags = 0},
    {0}};
static const struct setting site_settings[] = {
    SITE_FILE(policy), SITE_FILE(owner), SITE_FILE(keys), {0}};
static const struct section_kind sections[] = {
    {"filter", filter_settings, .close = close_filter, .required = true},
    {"site", site_settings, open_site, .named = true, .required = true},
    {0}};

bool box_config_load(struct box_config *config, const char *path, struct error *error)
{
    *config = (struct box_config){.user = "nobody",
                                  .priority = true,
                                  .engine = mac_best_engine(),
                                  .replay_rate = REPLAY_DEFAULT_RATE,
                                  .queue_packets = 65536,
                                  .cpu = UINT64_MAX};
    if (!ini_read_file(path, sections, config, error))
        return false;
    config->sources = must_allocate(config->site_count, sizeof *config->sources);
    for (size_t i = 0; i < config->site_count; i++) {
        struct site_source *source = &config->sources[i];
        source->policy = site_load_policy(&config->sites[i], error);
        if (!source->policy || !keyring_load(&source->keyring, config->sites[i].keys, error))
            return false;
    }
    config->rules = rules_build(config->sources, config->site_count, error);
    return config->rules != NULL;
}

void box_config_free(struct box_config *config)
{
    rules_free(config->rules);
    for (size_t i = 0; config->sources && i < config->site_count; i++) {
        policy_free(config->sources[i].policy);
        keyring_free(&config->sources[i].keyring);
    }
    free(config->sources);
    free(config->sites);
}
