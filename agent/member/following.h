/* The agent's side of the member module's own calls. */
#ifndef AGENT_MEMBER_FOLLOWING_H
#define AGENT_MEMBER_FOLLOWING_H

#include "agent/member/member.h"
#include "agent/token/keeper.h"
#include "lib/policy/policy.h"

/* False if it has no key. */
bool member_ask(struct keeper *keeper, struct member_report *report);

/* Brings its key past the policy's revocations, with no help from a verifier. False if it cannot
 * sign for this policy. */
bool member_follow(struct keeper *keeper, const struct policy *policy, struct error *error);

#endif
