/* Ships a train as a train, so that the kernel cuts it up and the agent writes once. */
#ifndef AGENT_PATH_TRAIN_H
#define AGENT_PATH_TRAIN_H

#include "agent/path/batch.h"

/* With a trailer after each segment's data, or as it came if it has none. The kernel numbers
 * the segments as if the trailers were data, and steer.bpf.c puts that right. */
void train_ship(const struct shipper *shipper, struct passenger *passenger);

#endif
