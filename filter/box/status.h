#ifndef FILTER_BOX_STATUS_H
#define FILTER_BOX_STATUS_H

#include <jansson.h>

#include "filter/box/worker.h"

/* The answer on the control socket. Any thread may call it while the worker runs. */
json_t *box_status(const struct box_config *config, const struct worker *worker);

#endif
