/* The modules of this MiniVisor, and what each may do. It is measured with them. */
#include "minivisor/manifest.inc"

module 1, "traffic.module", GRANT_NOTHING /* AS_MODULE_TRAFFIC */
module 2, "mail.module", GRANT_NOTHING    /* AS_MODULE_MAIL */
end_of_modules
