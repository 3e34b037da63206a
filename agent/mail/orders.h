/* The commands of the post's socket. The caller has its lock. */
#ifndef AGENT_MAIL_ORDERS_H
#define AGENT_MAIL_ORDERS_H

#include "agent/mail/post.h"

json_t *orders_list_sites(const struct post *post);
/* The arguments are any user's. NULL on failure. */
json_t *orders_annotate(struct post *post, json_t *arguments, struct error *error);

#endif
