/* For the agent under ThreadSanitizer, whose runtime makes system calls that end a sandbox. The
 * sandbox has one thread, so it is started from the ordinary build, with its filter as it is. */
#include <spawn.h>
#include <unistd.h>

#include "lib/base/file.h"

__typeof__(posix_spawn) __real_posix_spawn, __wrap_posix_spawn;

/* Later, with no capabilities, it may not get through the folders above. */
__attribute__((constructor)) static void enter_ordinary_build(void)
{
    struct path folder;
    if (!path_beside_program("../../bin", &folder, &(struct error){""}) || chdir(folder.text) < 0)
        _exit(EXIT_UNUSABLE);
}

int __wrap_posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const words[],
                       char *const environment[])
{
    (void)path;
    return __real_posix_spawn(pid, "./assayer-agent", actions, attributes, words, environment);
}
