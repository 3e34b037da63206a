/* What every daemon does at its start and its end. */
#ifndef LIB_DAEMON_DAEMON_H
#define LIB_DAEMON_DAEMON_H

#include <event2/event.h>
#include <limits.h>
#include <stdint.h>

#include "lib/base/error.h"

struct daemon_options {
    char config[PATH_MAX];
    bool check;
};

/* Rows for a table of settings, whose target begins with these. */
#define DAEMON_SETTINGS                                                       \
    {"config", value_text, offsetof(struct daemon_options, config),           \
     REQUIRED, "FILE",     "the configuration"},                              \
    {                                                                         \
        "check", value_flag, offsetof(struct daemon_options, check), 0, NULL, \
            "validate it and the files that it names, then exit"              \
    }

/* Reads `--config FILE [--check]`. Does not return after --help or a mistake. */
void daemon_arguments(const char *kind, const char *summary, int argc, char **argv,
                      struct daemon_options *options);

/* The answer to --check, once all has loaded. */
bool daemon_checked(const struct daemon_options *options);

/* Tells systemd, if that started it. */
void daemon_tell_ready(void);

/* An event loop that ends on SIGINT or SIGTERM. Those are held back from here on, so make it before
 * any thread, and before anything that must be undone at the end. */
struct event_base *daemon_loop(struct error *error);

/* These call back until event_free(): whenever `fd` is readable, each `ms`, or at a signal. */
struct event *daemon_watch(struct event_base *loop, int fd, event_callback_fn callback,
                           void *context);
struct event *daemon_repeat(struct event_base *loop, unsigned ms, event_callback_fn callback,
                            void *context);
struct event *daemon_on_signal(struct event_base *loop, int signal, event_callback_fn callback,
                               void *context);

/* Calls back once for each evtimer_add(). */
struct event *daemon_timer(struct event_base *loop, event_callback_fn callback, void *context);
struct timeval daemon_interval(uint64_t ms);

/* True for an empty name too. */
bool daemon_has_user(const char *user, struct error *error);
/* Becomes `user`, with its groups, unless that is empty or the caller is not root, and gives up all
 * capabilities but those in the mask `kept`. Call it before starting threads. */
bool daemon_drop_privileges(const char *user, uint64_t kept, struct error *error);

#endif
