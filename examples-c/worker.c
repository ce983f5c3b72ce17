#include <signal.h>
#include <synapsys.h>

static synapsys_worker *worker;

static int ticker(synapsys_run *run, void *user_data) {
    (void)user_data;
    for (int tick = 1; !synapsys_run_wait_stop(run, 500); tick++)
        synapsys_run_printf(run, "tick %d\n", tick);
    return 0;
}

static int report(synapsys_run *run, void *user_data) {
    (void)user_data;
    for (int page = 1; page <= 3 && !synapsys_run_should_stop(run); page++)
        synapsys_run_printf(run, "page %d of 3\n", page);
    return 0; /* anything else makes the process `failed` */
}

static void quit(int number) {
    (void)number;
    synapsys_worker_request_shutdown(worker);
}

int main(void) {
    synapsys_error error;
    worker = synapsys_worker_new();
    if (synapsys_worker_register(worker, "ticker", SYNAPSYS_ENDLESS, ticker, NULL, &error) ||
        synapsys_worker_register(worker, "report", SYNAPSYS_PROGRESSIVE, report, NULL, &error) ||
        synapsys_worker_start(worker, &error)) {
        fprintf(stderr, "%s\n", error.message);
        synapsys_worker_free(worker);
        return 2;
    }
    signal(SIGINT, quit), signal(SIGTERM, quit);
    synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
    signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN);
    synapsys_worker_free(worker); /* stops the jobs, and tells Core */
    return 0;
}
