#include "cli/ask.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"

json_t *ask(const char *socket, const char *command, json_t *arguments)
{
    char line[256], *text = arguments ? json_dumps(arguments, JSON_COMPACT) : NULL;
    snprintf(line, sizeof line, "%s%s%s", command, text ? " " : "", text ? text : "");
    free(text);
    json_decref(arguments);
    struct error error;
    json_t *answer = control_ask(*socket ? socket : DEFAULT_AGENT_SOCKET, line, &error);
    if (!answer) {
        const char *hint = *socket ? "" : "; start the agent: " START_AGENT;
        log_error("%s%s", error.text, errno == EACCES ? "; try it with sudo" : hint);
        exit(EXIT_UNUSABLE);
    }
    const char *refusal = json_string_value(json_object_get(answer, "error"));
    if (!refusal)
        return answer;
    error_set(&error, "%s", refusal);
    json_decref(answer);
    exit(report(&error, EXIT_REJECTED));
}

json_t *ask_status_of(const char *kind, const char *socket)
{
    json_t *status = ask(socket, "status", NULL);
    const char *daemon = json_string_value(json_object_get(status, "daemon"));
    if (daemon && strcmp(daemon, kind) == 0)
        return status;
    json_decref(status);
    log_error("%s is not %s %s's socket", socket, strchr("aeiou", *kind) ? "an" : "a", kind);
    exit(EXIT_UNUSABLE);
}
