/* The firmware's log of what it measured, in either format of the TCG's PC Client Profile. Only the
 * digests are vouched for by a quote: an event's type never is, and its data only if that is what
 * was hashed. */
#ifndef LIB_EVIDENCE_EVENTLOG_H
#define LIB_EVIDENCE_EVENTLOG_H

#include "lib/evidence/pcrs.h"

#define EVENTLOG_PATH "/sys/kernel/security/tpm0/binary_bios_measurements"

enum {
    EVENTLOG_MAX_SIZE = 16 << 20,
    EVENTLOG_MAX_ALGORITHMS = 16,
    EVENT_NO_ACTION = 3, /* a type that extends nothing */
};

struct logged {
    uint32_t pcr, type;
    const uint8_t *digests[BANK_COUNT]; /* NULL for a bank that it lacks */
    struct span data, whole;
};

struct eventlog {
    struct reader reader;
    size_t padding; /* at most: a dump of the firmware's whole area ends in zeros or in ones */
    size_t count;   /* of the events that were read */
    size_t algorithm_count; /* 0 in the SHA-1 format */
    struct {
        uint16_t id, size;
    } algorithms[EVENTLOG_MAX_ALGORITHMS];
    struct error fault; /* empty unless it is malformed */
};

struct eventlog eventlog_on(struct span bytes);
/* False at the end, or at a fault. */
bool eventlog_next(struct eventlog *log, struct logged *event);

/* Whether it has met no fault. */
bool eventlog_is_sound(const struct eventlog *log, struct error *error);

/* Sets each PCR that the log extends. */
bool eventlog_replay(struct span bytes, struct pcrs *pcrs, struct error *error);

/* Whether the log accounts for what was quoted: for each PCR that it extends, and the firmware's
 * that it does not, in each bank that both have. */
bool eventlog_explains(struct span bytes, const struct pcrs *quoted, struct error *error);

/* Writes a log of one PCR's events, and so of nothing else about the machine. */
bool eventlog_extract(struct span bytes, uint32_t pcr, struct writer *out, struct error *error);

/* The log's integers are little-endian. 0 after a failure. */
uint64_t read_little(struct reader *reader, size_t size);

#endif
