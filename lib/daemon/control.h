/* A daemon's control socket. A client sends one line, a command, and gets one JSON object. */
#ifndef LIB_DAEMON_CONTROL_H
#define LIB_DAEMON_CONTROL_H

#include <event2/event.h>
#include <jansson.h>

#include "lib/base/error.h"

struct control;

/* Answers "status" with what `status` returns. The socket is for its owner alone. It takes the
 * place of one that a dead daemon left, but not of a live one. NULL on failure. */
struct control *control_listen(struct event_base *loop, const char *path,
                               json_t *(*status)(void *context), void *context,
                               struct error *error);
void control_close(struct control *control);

/* The client's side. NULL on failure. */
json_t *control_ask(const char *path, const char *command, struct error *error);

#endif
