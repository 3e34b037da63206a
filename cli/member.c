#include "cli/member.h"

#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/ask.h"

bool member_open(struct member *member, const char *socket, struct error *error)
{
    *member = (struct member){.status = ask_status_of("agent", socket)};
    member->folder = json_string_value(json_object_get(member->status, "sites-folder"));
    if (!member->folder)
        return fail(error, "this agent has only the sites of its config; give that a line "
                           "`sites = FOLDER` under [agent], and restart it");
    struct stat folder;
    if (stat(member->folder, &folder) < 0)
        return fail_errno(error, "cannot open %s", member->folder);
    setfsgid(folder.st_gid);
    setfsuid(folder.st_uid);
    return memberships_read(&member->joined, member->folder, error);
}

void member_close(struct member *member)
{
    setfsuid(geteuid());
    setfsgid(getegid());
    json_decref(member->status);
    free(member->joined.items);
}
