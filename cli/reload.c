#include <limits.h>
#include <stdio.h>

#include "cli/ask.h"
#include "cli/commands.h"
#include "lib/base/log.h"
#include "lib/config/arguments.h"

struct options {
    char socket[PATH_MAX];
};

static const struct setting settings[] = {AGENT_SOCKET_SETTING(struct options), {0}};

static const struct usage usage = {
    "assayer reload",
    "Has a filter read its config, policies and keys again, as SIGHUP does. It loses no packet.\n"
    "If any file is bad, all the old ones stay in force. An agent reads its sites' policies again.",
    "assayer reload --socket site/filter.sock", settings};

int command_reload(int argc, char **argv)
{
    struct options options = {0};
    arguments_parse(&usage, argc, argv, &options);
    json_t *answer = ask(options.socket, "reload", NULL);
    puts(json_object_get(answer, "faults")
             ? "Reloaded the sites' files. A change of the config needs a restart."
             : "Reloaded.");
    const json_t *unchanged = json_object_get(answer, "unchanged");
    for (size_t i = 0; i < json_array_size(unchanged); i++)
        log_warning("%s does not change without a restart",
                    json_string_value(json_array_get(unchanged, i)));
    json_t *faults = json_object_get(answer, "faults"), *fault;
    const char *site;
    json_object_foreach (faults, site, fault)
        log_error("not for site %s: %s", site, json_string_value(fault));
    int status = json_object_size(faults) ? EXIT_REJECTED : EXIT_DONE;
    json_decref(answer);
    return status;
}
