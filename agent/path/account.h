/* One site's keeper, and what has become of the packets to it. */
#ifndef AGENT_PATH_ACCOUNT_H
#define AGENT_PATH_ACCOUNT_H

#include "agent/token/keeper.h"

/* X(symbol, name, why it went plain). */
#define PASSAGES(X)                                                                                \
    X(ANNOTATED, "annotated", "")                                                                  \
    X(UNCONFIRMED, "plain-unconfirmed",                                                            \
      "no stripper had answered for it. That is usual for the first datagram or ping; if it goes " \
      "on, the server has none for this port, or a proxy or a firewall is in the way")             \
    X(NO_ROOM, "plain-no-room", "it had no room for a trailer, in the MTU or the TCP header")      \
    X(UNSUITED, "plain-unsuited", "it may be fragmented, is signed, or uses TCP Fast Open")        \
    X(RETRIED, "plain-retried", "its annotated copies were lost")                                  \
    X(NO_TOKEN, "plain-no-token", "the module gave no trailer")                                    \
    X(NO_GRANT, "plain-no-grant",                                                                  \
      "it had no capability: the server had refused, or not yet answered")

#define PASSAGE_SYMBOL(symbol, name, why) PASSAGE_##symbol,

enum passage {
    PASSAGES(PASSAGE_SYMBOL) PASSAGE_COUNT
};

struct account {
    struct keeper *keeper; /* NULL: it has no token */
    bool spares_token;     /* as the policy says: with one, it asks for no capability */
    struct {
        uint64_t requests, grants, refusals, demotions;
    } capabilities;
    uint64_t dropped; /* frames that waited too long for a group signature */
    uint64_t passages[PASSAGE_COUNT];
    uint64_t last_ms[PASSAGE_COUNT];
    struct as_digest digest; /* in the last trailer */
};

#endif
