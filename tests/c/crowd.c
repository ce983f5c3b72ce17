/* Thousands of runs with stop hooks. Prints how long a shutdown of 200 ms took. */
#include <stdatomic.h>
#include <time.h>

#include "check.h"

enum { RUNS = 3000 };
static atomic_int began, hooked;

static void count(void *counter) { ++*(atomic_int *)counter; }

static int wait_with_a_hook(synapsys_run *run, void *unused) {
    OK(synapsys_run_on_stop(run, count, &hooked));
    began++;
    return until_stopped(run, unused);
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

CASE(every_hook_runs_however_short_the_budget) {
    char name[32];
    synapsys_worker *worker = synapsys_worker_new();
    for (int i = 0; i < RUNS; i++) {
        snprintf(name, sizeof name, "once-%d", i);
        OK(synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, wait_with_a_hook, NULL, NULL));
    }
    OK(synapsys_worker_start(worker, NULL));
    UNTIL(began == RUNS);
    double before = now_ms();
    CHECK(synapsys_worker_shutdown(worker, 200) >= 0);
    printf("a shutdown of 200 ms with 3,000 stop hooks, ms:%.0f\n", now_ms() - before);
    UNTIL(hooked == RUNS);
    synapsys_worker_free(worker);
}
