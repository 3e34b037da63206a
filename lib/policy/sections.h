/* What the files that read a policy's sections share. */
#ifndef LIB_POLICY_SECTIONS_H
#define LIB_POLICY_SECTIONS_H

#include "lib/config/edit.h"
#include "lib/policy/policy.h"

#define MOST_RESERVED 0.9 /* of a zone's rate, by all its shares */

typedef void *section_opener(void *policy, const char *name, struct error *error);

/* Sets the error, and returns NULL. */
void *policy_too_many(const char *what, int limit, struct error *error);

/* classes.c */
extern const struct setting class_settings[];
section_opener open_class;
bool policy_has_class(const struct policy *policy, const char *name);

/* Each complete_…() checks what takes the whole file. After a failure, `blamed` is the section. */

/* zones.c */
extern const struct setting zone_settings[];
section_opener open_zone;
bool close_zone(void *target, struct error *error);
bool complete_zones(const struct policy *policy, struct heading *blamed, struct error *error);
bool check_delay(uint64_t delay_ms, struct error *error);

/* capabilities.c */
extern const struct setting capability_settings[];
extern const struct grant_rules usual_grant_rules;
value_parser value_granting;
bool close_capabilities(void *target, struct error *error);
bool complete_capabilities(const struct policy *policy, struct heading *blamed,
                           struct error *error);

/* boots.c */
extern const struct setting boot_settings[], pinned_boot_settings[];
section_opener open_boot, open_launch, open_verifier_boot, open_server_boot, open_clock_boot;
bool close_boot(void *target, struct error *error);
bool close_launch(void *target, struct error *error);
bool close_pinned_boot(void *target, struct error *error);
bool complete_boots(struct policy *policy, struct heading *blamed, struct error *error);

/* runtime.c */
extern const struct setting kernel_settings[], runtime_settings[], timed_settings[];
extern const struct runtime_rules usual_runtime_rules;
section_opener open_kernel;
bool close_runtime(void *target, struct error *error);
bool close_timed(void *target, struct error *error);
bool complete_runtime(const struct policy *policy, struct heading *blamed, struct error *error);

/* web.c */
extern const struct setting web_settings[], server_settings[], clock_settings[], program_settings[];
section_opener open_server, open_clock, open_programs;
bool close_web(void *target, struct error *error);
bool complete_web(struct policy *policy, struct heading *blamed, struct error *error);
void web_rules_free(struct web_rules *rules);

/* group.c */
extern const struct setting group_settings[];
bool value_barred(const char *text, void *field, struct error *error);
section_opener open_group;
bool close_group(void *target, struct error *error);
bool complete_group(struct policy *policy, struct heading *blamed, struct error *error);

/* modules.c */
extern const struct setting mail_settings[];

/* parties.c */
extern const struct setting policy_verifier_settings[], policy_filter_settings[],
    policy_ca_settings[], policy_signature_settings[];
value_parser value_public_key;
section_opener open_verifier, open_filter;
bool complete_parties(struct policy *policy, struct heading *blamed, struct error *error);

#endif
