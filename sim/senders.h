/* The honest endpoints, and their errands. They are the last endpoints. */
#ifndef SIM_SENDERS_H
#define SIM_SENDERS_H

#include "sim/world.h"

/* What one sends in its busiest second, for its digest. */
enum queue senders_class(const struct world *world);

size_t senders_attempts(const struct scenario *scenario, uint32_t senders);

/* Puts each of the result's attempts on the agenda. Returns their state, for free(). */
struct runner *senders_start(struct world *world, uint32_t senders);

#endif
