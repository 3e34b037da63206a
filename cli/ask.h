/* For the subcommands that talk to a running daemon. */
#ifndef CLI_ASK_H
#define CLI_ASK_H

#include "lib/config/values.h"
#include "lib/daemon/control.h"
#include "lib/policy/defaults.h"

/* A row for a table of settings, whose target has a `socket`. */
#define SOCKET_SETTING(type)                                            \
    {                                                                   \
        "socket", value_text, offsetof(type, socket), REQUIRED, "PATH", \
            "the `control` socket in the daemon's config"               \
    }

/* The same where it may be left empty, for the agent's usual one. */
#define AGENT_SOCKET_SETTING(type)                                     \
    {                                                                  \
        "socket", value_text, offsetof(type, socket), 0, "PATH",       \
            "the daemon's `control` socket (" DEFAULT_AGENT_SOCKET ")" \
    }

/* Takes `arguments`, which may be NULL. If the daemon does not answer, or refuses, this says why
 * and ends the program. */
json_t *ask(const char *socket, const char *command, json_t *arguments);

/* The same for "status", which must be that of this kind of daemon. */
json_t *ask_status_of(const char *kind, const char *socket);

#endif
