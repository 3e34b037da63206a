#include <assayer/limits.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/config/setting.h"

static const struct command {
    const char *name, *summary;
    /* NULL: it has heavy dependencies, and so is a program of its own, assayer-NAME. */
    int (*run)(int argc, char **argv);
} commands[] = {
    {"join", "have this machine annotate what it sends to a site", command_join},
    {"leave", "undo that", command_leave},
    {"doctor", "say what this machine can do, and what is missing", NULL},
    {"init", "make a site: keys, a signed policy and configs", command_init},
    {"sign", "sign a policy after an edit", command_sign},
    {"revoke", "revoke a sender, or withdraw a verifier", command_revoke},
    {"rotate", "give the verifiers new keys", command_rotate},
    {"keygen", "make the key by which a filter receives those", command_keygen},
    {"invite", "ask a verifier to attest itself", command_invite},
    {"admit", "check that, and add it to a policy", command_admit},
    {"boot", "describe this machine's boot, for a policy", command_boot},
    {"quote", "check a TPM quote", command_quote},
    {"eventlog", "replay a boot log", command_eventlog},
    {"ek", "check an EK certificate", command_ek},
    {"records", "print the DNS records by which endhosts find a site", command_records},
    {"measure", "predict the PCRs of a MiniVisor image, for a policy", command_measure},
    {"strip", "install, inspect or remove the stripper on a server", NULL},
    {"status", "ask a running daemon how it is doing", command_status},
    {"top", "watch a filter: who is hit, and who gets through", command_top},
    {"sample", "capture some frames at a filter, with their verdicts", command_sample},
    {"reload", "have a daemon read its files again", command_reload},
    {"drain", "have the routes through a filter withdrawn", command_drain},
    {"gen", "make test traffic, on a port or in a pcap", NULL},
    {"check", "run a capture through the filter's core", command_check},
    {"bench", "time the filter's check, annotation, or a verifier", command_bench},
    {0},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: assayer COMMAND [ARGUMENTS]\n\n", stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-8s %s\n", command->name, command->summary);
    fputs("\n`assayer COMMAND --help` says more.\n", stream);
}

/* Looks beside this program. Returns only on failure. */
static int start_helper(const char *name, char **argv)
{
    struct error error;
    char program[AS_MAX_NAME];
    struct path path;
    snprintf(program, sizeof program, "assayer-%s", name);
    if (path_beside_program(program, &path, &error)) {
        argv[0] = path.text;
        execv(path.text, argv);
        error_set_errno(&error, "cannot start %s", path.text);
    }
    return report(&error, EXIT_UNUSABLE);
}

static int dispatch(int argc, char **argv)
{
    const char *name = argv[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (strcmp(name, "--version") == 0) {
        puts("assayer " AS_RELEASE);
        return EXIT_DONE;
    }
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(name, command->name) == 0)
            return command->run ? command->run(argc, argv) : start_helper(name, argv);
    struct error error;
    error_unknown(&error, "command", name, commands, sizeof *commands);
    return report(&error, EXIT_UNUSABLE);
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_UNUSABLE;
    }
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    struct error error;
    error_set_errno(&error, "cannot write the output");
    return report(&error, EXIT_UNUSABLE);
}
