/* The client of a server that is in this same thread, on the socket path_of("socket"). */
#ifndef TESTS_FUZZ_CLIENT_H
#define TESTS_FUZZ_CLIENT_H

#include <event2/event.h>

#include "tests/fuzz/support/fuzz.h"

/* For a server that takes a bound socket. */
int client_bind_server(void);

/* Sends each of the input's fields in a piece of its own, and hangs up. Returns all answers. */
struct span client_send(struct event_base *loop, struct reader *input);

#endif
