/* assayer-filter: checks, shapes and prioritises the traffic between two ports. */
#include <errno.h>
#include <pthread.h>
#include <rte_lcore.h>

#include "filter/box/status.h"
#include "lib/base/log.h"
#include "lib/daemon/control.h"
#include "lib/daemon/daemon.h"

struct box {
    struct box_config config;
    struct worker worker;
    struct event_base *loop;
};

static json_t *status(void *context)
{
    const struct box *box = context;
    return box_status(&box->config, &box->worker);
}

static void *run_control(void *context)
{
    struct box *box = context;
    event_base_dispatch(box->loop);
    atomic_store(&box->worker.stop, true);
    return NULL;
}

static bool forward(struct box *box, struct error *error)
{
    const struct box_config *config = &box->config;
    if (!daemon_drop_privileges(config->user, 0, error))
        return false;
    pthread_t control; /* DPDK keeps it off the worker's CPU */
    errno = -rte_ctrl_thread_create(&control, "control", NULL, run_control, box);
    if (errno)
        return fail_errno(error, "cannot start a thread");
    if (!config->priority)
        log_warning("priority is off: every packet shares one queue, forged and replayed ones too");
    log_info("ready between %s and %s, with the %s engine", config->outside, config->inside,
             config->engine->name);
    worker_run(&box->worker);
    pthread_join(control, NULL);
    return true;
}

static bool serve(struct box *box, struct error *error)
{
    box->loop = daemon_loop(error);
    struct control *control =
        box->loop ? control_listen(box->loop, box->config.control, status, box, error) : NULL;
    if (!control)
        return false;
    bool ok = worker_init(&box->worker, &box->config, error);
    if (ok) {
        ok = forward(box, error);
        ports_close(&box->worker.ports);
    }
    worker_free(&box->worker);
    control_close(control);
    event_base_free(box->loop);
    return ok;
}

int main(int argc, char **argv)
{
    static struct box box;
    struct daemon_options options;
    struct error error;
    daemon_arguments("Keeps protected prefixes reachable for attested senders under a flood.", argc,
                     argv, &options);
    bool ok = box_config_load(&box.config, options.config, &error) &&
              (options.check ? daemon_checked(&options) : serve(&box, &error));
    box_config_free(&box.config);
    return ok ? EXIT_DONE : report(&error, EXIT_UNUSABLE);
}
