/* A daemon's control socket. A client sends one line, a command and perhaps a JSON object, and gets
 * one JSON object. If that has an "error", the command failed. */
#ifndef LIB_DAEMON_CONTROL_H
#define LIB_DAEMON_CONTROL_H

#include <event2/event.h>
#include <jansson.h>

#include "lib/base/error.h"

enum {
    MAX_COMMAND = 256, /* bytes in a client's line */
    MAX_PUBLIC_COMMAND = 16 << 10,
    MAX_CLIENTS = 64, /* at once; the newest puts out the oldest */
};

struct control;

struct control_command {
    const char *name;
    /* `arguments` may be NULL. Returns NULL on failure. */
    json_t *(*run)(void *context, json_t *arguments, struct error *error);
};

/* `commands` ends with an empty one. The socket is for its owner alone. It takes the place of one
 * that a dead daemon left, but not of a live one. NULL on failure. */
struct control *control_listen(struct event_base *loop, const char *path,
                               const struct control_command *commands, void *context,
                               struct error *error);
/* Opens it to every user of the machine, and to longer lines. */
bool control_make_public(struct control *control, struct error *error);
void control_close(struct control *control);

/* A JSON string, also of text that is not UTF-8, such as a line from a damaged file. */
json_t *control_text(const char *text);

/* Whether a daemon listens there. A socket that the caller may not open counts. */
bool control_is_there(const char *path);

/* The client's side. NULL if there is no answer. */
json_t *control_ask(const char *path, const char *command, struct error *error);
json_t *control_ask_within(const char *path, const char *command, int seconds, struct error *error);

#endif
