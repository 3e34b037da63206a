/* A TAP device that lives as long as its descriptor. It has no offloads, so the kernel segments and
 * checksums each packet before the agent reads it. */
#ifndef AGENT_TAP_H
#define AGENT_TAP_H

#include "lib/base/error.h"
#include "lib/packet/parse.h"

struct tap {
    int fd, index;
    uint8_t address[6];
};

bool tap_open(struct tap *tap, struct error *error);
void tap_close(struct tap *tap);

/* Reads into `frame->data`. False when nothing waits. */
bool tap_read(const struct tap *tap, struct frame *frame, size_t capacity);
void tap_write(const struct tap *tap, struct frame frame);

#endif
