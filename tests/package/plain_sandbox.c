/* For the agent under ThreadSanitizer, whose runtime makes system calls that end a sandbox. The
 * sandbox has one thread, so it is started from the ordinary build, with its filter as it is. */
#include <errno.h>
#include <spawn.h>

#include "lib/base/file.h"

__typeof__(posix_spawn) __real_posix_spawn, __wrap_posix_spawn;

int __wrap_posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const words[],
                       char *const environment[])
{
    (void)path;
    struct path plain;
    return path_beside_program("../../bin/assayer-agent", &plain, &(struct error){""})
               ? __real_posix_spawn(pid, plain.text, actions, attributes, words, environment)
               : ENOENT;
}
