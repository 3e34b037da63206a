/* Changes to a parsed packet that has a transport header. Lengths and checksums follow, in the
 * packet and in `struct packet`. Checksums are updated, not made anew, so a damaged packet stays
 * recognisably damaged. */
#ifndef LIB_PACKET_EDIT_H
#define LIB_PACKET_EDIT_H

#include "lib/packet/parse.h"

/* The buffer must have room after the payload, and the IP length room for `size` more. */
void packet_append(struct packet *packet, const void *bytes, uint32_t size);

/* Takes the last `size` bytes from the payload. They stay in the buffer. */
void packet_cut(struct packet *packet, uint32_t size);

/* Overwrites bytes of the transport header or the payload. */
void packet_overwrite(struct packet *packet, void *place, const void *bytes, uint32_t size);

/* Replaces a TCP segment's options and moves its payload to suit. `size` is a multiple of four, at
 * most AS_TCP_MAX_OPTIONS. */
void packet_set_tcp_options(struct packet *packet, const uint8_t *options, uint32_t size);

/* Keeps the ECN bits. This one needs no transport header. */
void packet_set_dscp(struct packet *packet, uint8_t dscp);

/* Computes the IPv4 and transport checksums of a packet that was built from nothing. */
void packet_set_checksums(struct packet *packet);

/* Sets the IP header by `payload_size`, wherever the payload is, and leaves the pseudo-header's sum
 * in the transport checksum, for the kernel or a card to finish. */
void packet_prepare_offload(struct packet *packet);

/* Copies the frame that begins at `start` up to its payload, as a packet that has none. Its
 * transport checksum is not yet right. */
struct packet packet_copy_headers(const struct packet *packet, const uint8_t *start, uint8_t *copy);

/* The first option of this kind (and size, unless that is 0) in a TCP segment, or NULL. */
uint8_t *packet_find_tcp_option(const struct packet *packet, uint8_t kind, uint8_t size);

#endif
