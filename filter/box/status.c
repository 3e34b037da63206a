#include "filter/box/status.h"

#include "lib/base/clock.h"

static json_int_t value_of(const counter *total)
{
    return (json_int_t)atomic_load_explicit(total, memory_order_relaxed);
}

static json_t *zone_status(const struct zone_rules *rules, const struct zone_counters *counters)
{
    const struct policy *policy = rules->site->policy;
    json_t *verdicts = json_object(), *queues = json_object();
    for (int verdict = AS_LEGACY; verdict < AS_VERDICT_COUNT; verdict++)
        json_object_set_new(verdicts, as_verdict_name(verdict),
                            json_integer(value_of(&counters->verdicts[verdict])));
    for (size_t number = 0; number < QUEUE_COUNT; number++) {
        const struct queue_counters *queue = &counters->queues[number];
        if (number < policy->class_count || number >= QUEUE_LEGACY)
            json_object_set_new(queues, queue_name(policy, number),
                                json_pack("{sI sI sI}", "sent", value_of(&queue->sent),
                                          "bytes-sent", value_of(&queue->bytes_sent), "dropped",
                                          value_of(&queue->dropped)));
    }
    return json_pack("{sI sI so so}", "rate", (json_int_t)rules->zone->rate, "bytes-in",
                     value_of(&counters->bytes_in), "verdicts", verdicts, "queues", queues);
}

static json_t *sites_status(const struct box_config *config, const struct worker *worker)
{
    const struct rules *rules = config->rules;
    json_t *sites = json_object();
    size_t zone = 0; /* each site's zones follow the last's */
    for (size_t i = 0; i < rules->site_count; i++) {
        json_t *zones = json_object();
        for (; zone < rules->zone_count && rules->zones[zone].site == &rules->sites[i]; zone++)
            json_object_set_new(zones, rules->zones[zone].zone->name,
                                zone_status(&rules->zones[zone], &worker->zones[zone]));
        json_object_set_new(sites, config->sites[i].name,
                            json_pack("{sI so}", "policy-serial",
                                      (json_int_t)rules->sites[i].policy->serial, "zones", zones));
    }
    return sites;
}

json_t *box_status(const struct box_config *config, const struct worker *worker)
{
    bool warm = clock_unix_ms() > worker->checker.earliest_ms;
    return json_pack("{ss ss sb ss sI s{sI sI sI} so}", "daemon", "filter", "state",
                     warm ? "running" : "starting", "priority", worker->priority, "engine",
                     config->engine->name, "replay-memory-bytes",
                     (json_int_t)worker->checker.replay->size, "packets", "unprotected",
                     value_of(&worker->unprotected), "from-inside", value_of(&worker->returned),
                     "unsent", value_of(&worker->unsent), "sites", sites_status(config, worker));
}
