/* What only QEMU's human monitor tells of a guest: its registers, and where its memory is. */
#ifndef RUNTIME_GUEST_MONITOR_H
#define RUNTIME_GUEST_MONITOR_H

#include "minivisor/modules/survey/survey.h"
#include "runtime/guest/qmp.h"
#include "runtime/guest/ram.h"

bool monitor_read_cpus(struct qmp *qmp, struct subject *subject, struct error *error);
/* Adds at least one bank, at its address in QEMU. */
bool monitor_find_banks(struct qmp *qmp, struct ram *ram, struct error *error);

#endif
