#include "lib/config/arguments.h"

#include <assayer/limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/log.h"

struct spelling {
    char text[AS_MAX_NAME];
};

static struct spelling spell(const struct setting *setting)
{
    struct spelling result;
    if (setting->flags & POSITIONAL)
        snprintf(result.text, sizeof result.text, "%s", setting->placeholder);
    else if (setting->placeholder)
        snprintf(result.text, sizeof result.text, "--%s %s", setting->name, setting->placeholder);
    else
        snprintf(result.text, sizeof result.text, "--%s", setting->name);
    return result;
}

static void print_synopsis(FILE *stream, const struct usage *usage)
{
    fprintf(stream, "Usage: %s", usage->command);
    for (const struct setting *setting = usage->settings; setting->name; setting++)
        fprintf(stream, setting->flags & REQUIRED ? " %s" : " [%s]", spell(setting).text);
    fputc('\n', stream);
}

static void print_help(const struct usage *usage)
{
    print_synopsis(stdout, usage);
    printf("\n%s\n\n", usage->summary);
    for (const struct setting *setting = usage->settings; setting->name; setting++)
        printf("  %-20s %s\n", spell(setting).text, setting->help);
    printf("\nExample:\n  %s\n", usage->example);
}

static bool take_positional(struct binder *binder, const char *text, struct error *error)
{
    for (int i = 0; binder->settings[i].name; i++) {
        const struct setting *setting = &binder->settings[i];
        if (setting->flags & POSITIONAL && !(binder->seen >> i & 1))
            return binder_set(binder, setting, text, error) ||
                   fail_in(error, "%s", setting->placeholder);
    }
    return fail(error, "unexpected argument '%s'", text);
}

/* Takes "--name", "--name=value" or "--name value", and moves `at` past them. */
static bool take_option(struct binder *binder, char ***at, struct error *error)
{
    const char *word = *(*at)++;
    char name[AS_MAX_NAME];
    word += strspn(word, "-");
    const char *equals = strchrnul(word, '=');
    snprintf(name, sizeof name, "%.*s", (int)(equals - word), word);
    const struct setting *setting = binder_find(binder, name, error);
    if (!setting) {
        error_unknown(error, "option", name, binder->settings, sizeof *setting);
        return false;
    }
    const char *value = "yes";
    if (*equals)
        value = equals + 1;
    else if (setting->placeholder && !**at)
        return fail(error, "--%s needs a value", name);
    else if (setting->placeholder)
        value = *(*at)++;
    return binder_set(binder, setting, value, error) || fail_in(error, "--%s", name);
}

static void answer_if_asked(const struct usage *usage, const char *word)
{
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
        print_help(usage);
    else if (strcmp(word, "--version") == 0)
        puts("assayer " AS_RELEASE);
    else
        return;
    exit(EXIT_DONE);
}

void arguments_parse(const struct usage *usage, int argc, char **argv, void *target)
{
    struct binder binder = {.settings = usage->settings, .target = target};
    struct error error;
    bool ok = true, options = true;
    for (char **at = argv + 1; ok && at < argv + argc;) {
        if (!options || (*at)[0] != '-' || (*at)[1] == '\0') {
            ok = take_positional(&binder, *at++, &error);
        } else if (strcmp(*at, "--") == 0) {
            options = false;
            at++;
        } else {
            answer_if_asked(usage, *at);
            ok = take_option(&binder, &at, &error);
        }
    }
    const struct setting *missing = binder_missing(&binder);
    if (ok && missing)
        ok = fail(&error, "%s is required", spell(missing).text);
    if (ok)
        return;
    log_error("%s", error.text);
    print_synopsis(stderr, usage);
    exit(EXIT_UNUSABLE);
}
