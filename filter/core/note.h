/* What the check may notice of a packet, beside its verdict and its queue. */
#ifndef FILTER_CORE_NOTE_H
#define FILTER_CORE_NOTE_H

/* X(symbol, name) */
#define SENDER_NOTES(X)                                              \
    X(SPREADER, "spreader") /* it has reached too many addresses */  \
    X(CHEAT, "cheat")       /* it sends more than its digests say */ \
    X(ATTESTED, "attested") /* its request for a capability has a valid annotation */
#define CONTROL_NOTES(X) X(ARP, "arp") X(ND, "nd") X(LACP, "lacp") X(BFD, "bfd") X(BGP, "bgp")

#define NOTE_SYMBOL(symbol, name) NOTE_##symbol,
#define NOTE_NAME(symbol, name)   name,

enum note {
    NOTE_NONE,
    SENDER_NOTES(NOTE_SYMBOL) CONTROL_NOTES(NOTE_SYMBOL) NOTE_COUNT,
    FIRST_CONTROL_NOTE = NOTE_ARP,
};

static inline const char *note_name(enum note note)
{
    static const char *const names[] = {"", SENDER_NOTES(NOTE_NAME) CONTROL_NOTES(NOTE_NAME)};
    return names[note];
}

#endif
