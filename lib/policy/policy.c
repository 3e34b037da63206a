#include "lib/policy/policy.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/hex.h"
#include "lib/config/ini.h"
#include "lib/config/values.h"
#include "lib/crypto/hash.h"
#include "lib/policy/sections.h"

enum {
    MIN_RATE = 8000,
    MAX_DELAY_MS = 10000,
    MOST_DSCP = 63,
};

static const double most_reserved = 0.9;

void *policy_too_many(const char *what, int limit, struct error *error)
{
    error_set(error, "more than the limit of %d %s", limit, what);
    return NULL;
}

/* [protect NAME] */

bool value_prefixes(const char *text, void *field, struct error *error)
{
    static const struct as_address unspecified;
    struct prefix_list *list = field;
    struct as_prefix prefix;
    if (!prefix_parse(text, &prefix, error))
        return false;
    if (as_address_equal(&prefix.address, &unspecified))
        return fail(error, "'%s' would overlap the IPv4-mapped addresses", text);
    list->items = must_grow(list->items, list->count, sizeof prefix);
    list->items[list->count++] = prefix;
    return true;
}

struct zone *policy_add_zone(struct policy *policy, const char *name)
{
    policy->zones = must_grow(policy->zones, policy->zone_count, sizeof *policy->zones);
    struct zone *zone = &policy->zones[policy->zone_count++];
    *zone = (struct zone){.delay_ms = 100, .legacy_share = 0.05, .verifier_share = 0.05};
    snprintf(zone->name, sizeof zone->name, "%s", name);
    return zone;
}

static void *open_zone(void *document, const char *name, struct error *error)
{
    (void)error;
    return policy_add_zone(document, name);
}

bool value_link_rate(const char *text, void *field, struct error *error)
{
    return value_bit_rate(text, field, error) &&
           (*(uint64_t *)field >= MIN_RATE ||
            fail(error, "it is in bits a second, and must be at least %d", MIN_RATE));
}

static bool close_zone(void *target, struct error *error)
{
    const struct zone *zone = target;
    if (zone->delay_ms < 1 || zone->delay_ms > MAX_DELAY_MS)
        return fail(error, "the delay must be from 1 ms to %d s", MAX_DELAY_MS / 1000);
    if (zone->legacy_share + zone->verifier_share > most_reserved)
        return fail(error, "the two shares may come to at most %.0f%%", 100 * most_reserved);
    return true;
}

static bool value_mode(const char *text, void *field, struct error *error)
{
    int choice = value_choice(text, (const char *const[]){"enforce", "monitor", NULL}, error);
    *(bool *)field = choice == 1;
    return choice >= 0;
}

static bool value_marking(const char *text, void *field, struct error *error)
{
    struct zone *zone = field;
    struct marking marking;
    char digits[3], extra;
    if (sscanf(text, "%63[^: ] : %2[0-9]%c", marking.queue, digits, &extra) != 2 ||
        (marking.dscp = (uint8_t)strtoul(digits, NULL, 10)) > MOST_DSCP)
        return fail(error, "'%s' is not a queue and a number up to %d, such as legacy:8", text,
                    MOST_DSCP);
    zone->markings = must_grow(zone->markings, zone->marking_count, sizeof marking);
    zone->markings[zone->marking_count++] = marking;
    return true;
}

static const struct setting zone_settings[] = {
    {"prefix", value_prefixes, offsetof(struct zone, prefixes), .flags = REQUIRED | LIST},
    {"rate", value_link_rate, offsetof(struct zone, rate), .flags = REQUIRED},
    {"tcp", value_ports, offsetof(struct zone, services.tcp), .flags = LIST},
    {"udp", value_ports, offsetof(struct zone, services.udp), .flags = LIST},
    {"ping", value_flag, offsetof(struct zone, services.ping), .flags = 0},
    {"delay", value_duration, offsetof(struct zone, delay_ms), .flags = 0},
    {"legacy-share", value_share, offsetof(struct zone, legacy_share), .flags = 0},
    {"mode", value_mode, offsetof(struct zone, monitor), .flags = 0},
    {"dscp", value_marking, 0, .flags = LIST},
    {"verifier-share", value_share, offsetof(struct zone, verifier_share), .flags = 0},
    {0}};

/* [class NAME] */

static bool value_tier(const char *text, void *field, struct error *error)
{
    const char *const names[] = {as_tier_name(AS_TIER_PROCESS), as_tier_name(AS_TIER_MINIVISOR),
                                 NULL};
    int choice = value_choice(text, names, error);
    *(enum as_tier *)field = choice == 0 ? AS_TIER_PROCESS : AS_TIER_MINIVISOR;
    return choice >= 0;
}

struct traffic_class *policy_add_class(struct policy *policy, const char *name)
{
    struct traffic_class *class = &policy->classes[policy->class_count++];
    *class = (struct traffic_class){"", AS_TIER_PROCESS, UINT64_MAX, UINT64_MAX, UINT64_MAX};
    snprintf(class->name, sizeof class->name, "%s", name);
    return class;
}

static void *open_class(void *document, const char *name, struct error *error)
{
    static const char *const taken[] = {"legacy", "verifier", "neighbours", "pass", "drop", NULL};
    struct policy *policy = document;
    if (policy->class_count == AS_MAX_CLASSES)
        return policy_too_many("classes", AS_MAX_CLASSES, error);
    if (value_choice(name, taken, error) < 0)
        return policy_add_class(policy, name);
    error_set(error, "'%s' is the name of one of the filter's own queues", name);
    return NULL;
}

static const struct setting class_settings[] = {
    {"tier", value_tier, offsetof(struct traffic_class, tier), .flags = 0},
    {"packets", value_count, offsetof(struct traffic_class, packets), .flags = 0},
    {"bytes", value_byte_rate, offsetof(struct traffic_class, bytes), .flags = 0},
    {"destinations", value_count, offsetof(struct traffic_class, destinations), .flags = 0},
    {0}};

/* [actions] */

static bool value_action(const char *text, void *field, struct error *error)
{
    static const char *const names[] = {[AS_ACTION_PASS] = "pass",
                                        [AS_ACTION_CLASS] = "class",
                                        [AS_ACTION_LEGACY] = "legacy",
                                        [AS_ACTION_DROP] = "drop",
                                        NULL};
    enum as_action *action = field; /* holds the verdict's default */
    /* Only an authentic digest may choose a class, and nothing may skip the shaper. */
    int first = *action == AS_ACTION_CLASS ? AS_ACTION_CLASS : AS_ACTION_LEGACY;
    if (*action == AS_ACTION_PASS)
        return fail(error, "a site has no say over others' traffic");
    int choice = value_choice(text, names + first, error);
    *action = (enum as_action)(first + choice);
    return choice >= 0;
}

#define ACTION_SETTING(symbol, name, action) \
    {name, value_action, offsetof(struct policy, actions[AS_##symbol]), .flags = 0},
static const struct setting action_settings[] = {AS_VERDICTS(ACTION_SETTING){0}};

/* [spreaders] */

static const char *const treatments[] = {
    [TREAT_AS_USUAL] = "legacy", [TREAT_WITH_DELAY] = "delay", [TREAT_WITH_DROP] = "drop", NULL};

static bool value_treatment(const char *text, void *field, struct error *error)
{
    int choice = value_choice(text, treatments, error);
    *(enum treatment *)field = (enum treatment)choice;
    return choice >= 0;
}

static bool close_spreaders(void *target, struct error *error)
{
    uint64_t delay_ms = ((const struct policy *)target)->spreaders.delay_ms;
    return (delay_ms >= 1 && delay_ms <= MAX_DELAY_MS) ||
           fail(error, "the delay must be from 1 ms to %d s", MAX_DELAY_MS / 1000);
}

#define SPREADERS(field) offsetof(struct policy, spreaders.field)
static const struct setting spreader_settings[] = {
    {"destinations", value_count, SPREADERS(destinations), .flags = REQUIRED},
    {"action", value_treatment, SPREADERS(action), .flags = 0},
    {"unannotated", value_treatment, SPREADERS(unannotated), .flags = 0},
    {"delay", value_duration, SPREADERS(delay_ms), .flags = 0},
    {0}};

/* [revoked] */

static bool value_revoked(const char *text, void *field, struct error *error)
{
    struct policy *policy = field;
    as_be64 sender;
    if (!hex_decode(text, &sender, sizeof sender, error))
        return false;
    policy->revoked = must_grow(policy->revoked, policy->revoked_count, sizeof *policy->revoked);
    policy->revoked[policy->revoked_count++] = as_get64(&sender);
    return true;
}

bool policy_revokes(const struct policy *policy, uint64_t sender)
{
    for (size_t i = 0; i < policy->revoked_count; i++)
        if (policy->revoked[i] == sender)
            return true;
    return false;
}

static const struct setting revoked_settings[] = {{"sender", value_revoked, 0, .flags = LIST}, {0}};

static const struct setting site_settings[] = {
    {"name", value_name, offsetof(struct policy, name), .flags = REQUIRED},
    {"lab", value_flag, offsetof(struct policy, is_lab), .flags = 0},
    {"allow-sha1", value_flag, offsetof(struct policy, allows_sha1), .flags = 0},
    {0}};

static const struct section_kind sections[] = {
    {"site", site_settings, .required = true},
    {"protect", zone_settings, open_zone, close_zone, .named = true, .required = true},
    {"class", class_settings, open_class, .named = true},
    {"actions", action_settings, .required = false},
    {"spreaders", spreader_settings, .close = close_spreaders},
    {"revoked", revoked_settings, .required = false},
    {"boot", boot_settings, open_boot, close_boot, .named = true},
    {"minivisor", pinned_boot_settings, open_launch, close_launch, .named = true},
    {"verifier-boot", pinned_boot_settings, open_verifier_boot, close_verifier_boot, .named = true},
    {"verifier", policy_verifier_settings, open_verifier, .named = true},
    {"filter", policy_filter_settings, open_filter, .named = true},
    {"ca", policy_ca_settings, .required = false},
    {"signature", policy_signature_settings, .required = false},
    {0}};

static int compare_prefixes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct as_prefix));
}

static bool check_prefixes(const struct policy *policy, struct error *error)
{
    size_t count = 0;
    for (size_t z = 0; z < policy->zone_count; z++)
        count += policy->zones[z].prefixes.count;
    if (count > AS_MAX_PREFIXES)
        return policy_too_many("prefixes", AS_MAX_PREFIXES, error);

    struct as_prefix *all = must_allocate(count, sizeof *all), *next = all;
    for (const struct zone *zone = policy->zones; zone < policy->zones + policy->zone_count; zone++)
        next = mempcpy(next, zone->prefixes.items, zone->prefixes.count * sizeof *all);
    qsort(all, count, sizeof *all, compare_prefixes);
    bool ok = true;
    for (size_t i = 1; ok && i < count; i++)
        if (compare_prefixes(&all[i - 1], &all[i]) == 0)
            ok = fail(error, "prefix %s is there twice", prefix_text(&all[i]).text);
    free(all);
    return ok;
}

static bool has_class(const struct policy *policy, const char *name)
{
    for (size_t i = 0; i < policy->class_count; i++)
        if (strcmp(policy->classes[i].name, name) == 0)
            return true;
    return false;
}

static bool check_queue_names(const struct policy *policy, struct error *error)
{
    if (policy_has_spreaders(policy) && has_class(policy, "delayed"))
        return fail(error, "[spreaders] needs the name 'delayed' for a queue of its own");
    for (const struct zone *zone = policy->zones; zone < policy->zones + policy->zone_count;
         zone++) {
        for (size_t i = 0; i < zone->marking_count; i++) {
            const char *name = zone->markings[i].queue;
            if (!has_class(policy, name) && strcmp(name, "legacy") != 0 &&
                strcmp(name, "verifier") != 0 && strcmp(name, "delayed") != 0)
                return fail(error,
                            "[protect %s]: dscp: '%s' is not a class, legacy, verifier or delayed",
                            zone->name, name);
        }
    }
    return true;
}

static bool complete(struct policy *policy, struct error *error)
{
    policy->site = hash_of(NULL, SPAN_OF(policy->owner));
    return complete_boots(policy, error) && complete_parties(policy, error) &&
           check_prefixes(policy, error) && check_queue_names(policy, error);
}

struct policy *policy_new(void)
{
    struct policy *policy = must_allocate(1, sizeof *policy);
    policy->boots.bank = policy->launches.bank = policy->verifier_boots.bank = BANK_SHA256;
    policy->spreaders = (struct spreaders){UINT64_MAX, 1000, TREAT_WITH_DELAY, TREAT_AS_USUAL};
    for (int verdict = 0; verdict < AS_VERDICT_COUNT; verdict++)
        policy->actions[verdict] = as_default_action(verdict);
    return policy;
}

struct policy *policy_parse(const char *path, const char *text, struct error *error)
{
    struct policy *policy = policy_new();
    if (ini_read_text(path, text, sections, policy, error) &&
        (complete(policy, error) || fail_in(error, "%s", path)))
        return policy;
    policy_free(policy);
    return NULL;
}

struct policy *policy_load_unverified(const char *path, struct error *error)
{
    struct contents text;
    if (!file_read_text(path, &text, error))
        return NULL;
    struct policy *policy = policy_parse(path, text.data, error);
    contents_free(&text);
    return policy;
}

struct policy *policy_share(struct policy *policy)
{
    policy->sharers++;
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy || policy->sharers-- > 0)
        return;
    for (size_t i = 0; i < policy->zone_count; i++) {
        free(policy->zones[i].prefixes.items);
        free(policy->zones[i].markings);
    }
    free(policy->zones);
    free(policy->revoked);
    free(policy->boots.items);
    free(policy->launches.items);
    free(policy->verifier_boots.items);
    free(policy->filters);
    free(policy->parcels);
    free(policy);
}
