/* Each case waits in the library for something that only its handler of SIGALRM brings about. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "../c/check.h"

static synapsys_worker *worker;
static atomic_int handled;

static void on_alarm(int number) {
    handled = number;
    synapsys_worker_request_shutdown(worker);
}

/* The signal comes once, and late enough to find the thread asleep, even after a first short wait.
 */
static void set_alarm(void) {
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 500000}}, NULL);
}

/* Only the main thread may take the signal, and the host's threads inherit this mask. */
static void start(const char *name, synapsys_body_fn body) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    worker = started_with(name, body, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

CASE(in_wait) {
    start("idle", NULL);
    set_alarm();
    OK(synapsys_worker_wait(worker, SYNAPSYS_FOREVER));
    synapsys_worker_free(worker);
}

CASE(in_accept) {
    synapsys_run *run;
    start("idle", NULL);
    set_alarm();
    CHECK(synapsys_worker_accept(worker, NULL, SYNAPSYS_FOREVER, &run) == SYNAPSYS_CLOSED);
    synapsys_worker_free(worker);
}

CASE(in_next_event) {
    synapsys_event event;
    start("idle", NULL);
    set_alarm();
    OK(synapsys_worker_next_event(worker, SYNAPSYS_FOREVER, &event));
    CHECK(event.kind == SYNAPSYS_EVENT_SHUTDOWN);
    synapsys_worker_free(worker);
}

CASE(in_wait_stop) {
    start("once", NULL);
    synapsys_run *run = accepted(worker);
    set_alarm();
    CHECK(synapsys_run_wait_stop(run, SYNAPSYS_FOREVER));
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static void hook_until_handled(void *unused) { UNTIL(handled && !unused); }

static int body_until_handled(synapsys_run *run, void *unused) {
    hook_until_handled(unused);
    return run == NULL;
}

CASE(in_shutdown) {
    start("once", body_until_handled);
    UNTIL(IS(worker, "running"));
    set_alarm();
    OK(synapsys_worker_shutdown(worker, SYNAPSYS_FOREVER));
    synapsys_worker_free(worker);
}

CASE(in_the_removal_of_a_hook) {
    start("once", NULL);
    synapsys_run *run = accepted(worker);
    OK(synapsys_run_on_stop(run, hook_until_handled, NULL));
    OK(synapsys_run_request_stop(run));
    set_alarm();
    OK(synapsys_run_on_stop(run, NULL, NULL));
    synapsys_run_free(run);
    synapsys_worker_free(worker);
}

static void leave(int number) { _exit(number != SIGALRM); }

/* test_tsan.py gives it a Core that never answers. */
CASE(in_a_health_check) {
    worker = synapsys_worker_new();
    OK(synapsys_worker_set(worker, "fail-fast", "on", NULL));
    OK(synapsys_worker_set(worker, "request-timeout", "1h", NULL));
    set_alarm();
    signal(SIGALRM, leave);
    synapsys_worker_start(worker, NULL);
    CHECK(!"the start has returned");
}
