/* The mail module: it counts what the machine mails, and gives each site the same count. */
#ifndef MINIVISOR_MODULES_MAIL_MAIL_H
#define MINIVISOR_MODULES_MAIL_MAIL_H

#include "minivisor/modules/mail/ledger.h"
#include "minivisor/modules/serve.h"

struct mail_module {
    struct wallet wallet;
    struct ledger ledger;
};

extern const struct module_kind mail_kind;

#endif
