/* A QEMU guest as its host sees it: live, or in a dump. */
#ifndef RUNTIME_GUEST_GUEST_H
#define RUNTIME_GUEST_GUEST_H

#include "lib/base/error.h"
#include "minivisor/modules/survey/survey.h"

struct guest {
    /* Keeps it still, and sets the subject's memory and CPUs, which are good until the release. */
    bool (*hold)(struct guest *guest, struct subject *subject, struct error *error);
    bool (*release)(struct guest *guest, struct error *error);
    void (*close)(struct guest *guest);
};

/* From QEMU's dump-guest-memory, in ELF. */
struct guest *guest_in_dump(const char *path, struct error *error);
/* Through a QMP socket. */
struct guest *guest_at_socket(const char *path, struct error *error);

#endif
