/* Synthetic traffic for the benchmark: TCP over IPv4 from a million senders. */
#ifndef FILTER_BENCH_WORKLOAD_H
#define FILTER_BENCH_WORKLOAD_H

#include "filter/core/check.h"

#define WORKLOAD_PREFIX "198.51.100.0/24"

enum {
    WORKLOAD_SENDERS = 1000000,
    WORKLOAD_KEY_ID = 1,
    WORKLOAD_IMIX = 0, /* as a payload size: 64, 512 and 1408 bytes, as 7 to 4 to 1, shuffled */
};

enum workload_kind {
    WORKLOAD_VALID,
    WORKLOAD_FORGED, /* right in all but the tag, the dearest to refuse */
    WORKLOAD_LEGACY,
};

struct workload {
    enum workload_kind kind;
    struct frame *frames;
    struct packet *packets;
    size_t count;
    uint32_t mean_payload;
    uint8_t *memory;
};

/* Stands for all the senders' modules. */
struct stamper {
    struct mac mac;
    struct mac_key verifier_key;
    uint64_t sent;
};

void workload_init(struct workload *workload, enum workload_kind kind, uint32_t payload_size,
                   size_t count);
void workload_free(struct workload *workload);

/* Gives each of the first `count` frames the next sender, a fresh nonce and a time within a second
 * of `now_ms`. Transport checksums go stale, which the filter does not look at. */
void workload_stamp(struct workload *workload, size_t count, struct stamper *stamper,
                    uint64_t now_ms);

#endif
