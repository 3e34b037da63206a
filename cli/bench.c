#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "cli/commands.h"
#include "filter/bench/bench.h"
#include "lib/base/log.h"
#include "lib/config/arguments.h"
#include "lib/config/values.h"

struct options {
    const struct mac_engine *engine;
    bool json;
};

static bool value_subject(const char *text, void *field, struct error *error)
{
    (void)field;
    return value_choice(text, (const char *const[]){"filter", NULL}, error) >= 0;
}

static const struct setting settings[] = {
    {"subject", value_subject, 0, REQUIRED | POSITIONAL, "filter", "what to time"},
    {"json", value_flag, offsetof(struct options, json), 0, NULL, "a line of JSON for each case"},
    {"engine", value_engine, offsetof(struct options, engine), 0, "NAME",
     "vaes, aesni or openssl; the default is the fastest that this CPU has"},
    {0}};

static const struct usage usage = {
    "assayer bench",
    "Times the filter's whole check on one core, with fresh nonces from a million senders,\n"
    "beside the same check done one packet at a time with OpenSSL.",
    "assayer bench filter", settings};

static void print_result(const struct options *options, const char *name,
                         const struct bench_result *result)
{
    const struct bench_figures *tuned = &result->tuned, *baseline = &result->baseline;
    double speedup = baseline->ns_per_packet / tuned->ns_per_packet;
    if (options->json)
        printf("{\"case\":\"%s\",\"payload\":%u,\"ns_per_packet\":%.2f,\"offered\":%" PRIu64
               ",\"accepted\":%" PRIu64 ",\"engine\":\"%s\",\"baseline_ns_per_packet\":%.2f,"
               "\"baseline_offered\":%" PRIu64 ",\"baseline_accepted\":%" PRIu64
               ",\"speedup\":%.2f}\n",
               name, result->payload, tuned->ns_per_packet, tuned->offered, tuned->accepted,
               options->engine->name, baseline->ns_per_packet, baseline->offered,
               baseline->accepted, speedup);
    else
        printf("%-7s %7u %10.1f %7.1f %11.1f %7.1fx %9" PRIu64 " %9" PRIu64 "\n", name,
               result->payload, tuned->ns_per_packet, 1e3 / tuned->ns_per_packet,
               baseline->ns_per_packet, speedup, tuned->offered, tuned->accepted);
    fflush(stdout);
}

int command_bench(int argc, char **argv)
{
    static const char *const kinds[] = {
        [WORKLOAD_VALID] = "valid", [WORKLOAD_FORGED] = "forged", [WORKLOAD_LEGACY] = "legacy"};
    static const uint32_t payloads[] = {16, 64, 512, 1408};
    struct options options = {.engine = mac_best_engine()};
    arguments_parse(&usage, argc, argv, &options);

    struct error error;
    struct bench *bench = bench_new(options.engine, &error);
    if (!bench)
        return report(&error, EXIT_UNUSABLE);
    if (!options.json)
        printf("The whole check on one core, with the %s engine\n\n"
               "case    payload  ns/packet    Mpps  OpenSSL ns  speedup   offered  accepted\n",
               options.engine->name);
    for (size_t kind = 0; kind < AS_COUNT(kinds); kind++) {
        for (size_t i = 0; i < AS_COUNT(payloads); i++) {
            struct bench_result result = bench_run(bench, kind, payloads[i]);
            print_result(&options, kinds[kind], &result);
        }
    }
    struct bench_result mix = bench_run(bench, WORKLOAD_VALID, WORKLOAD_IMIX);
    print_result(&options, "imix", &mix);
    bench_free(bench);
    return EXIT_DONE;
}
