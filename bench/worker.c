/* The part of a probe (see tools/probes) that the benchmarks use, in C. */
#include <fcntl.h>
#include <string.h>
#include <synapsys.h>
#include <time.h>

static int events;

static void note(const char *kind, const char *name) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    dprintf(events, "%s %s %lld.%09ld\n", kind, name, (long long)now.tv_sec, now.tv_nsec);
}

static int count(const char *variable) { return getenv(variable) ? atoi(getenv(variable)) : 0; }

static int loop(synapsys_run *run, void *name) {
    note("start", name);
    synapsys_run_wait_stop(run, SYNAPSYS_FOREVER);
    note("end", name);
    return 0;
}

static int chatty(synapsys_run *run, void *name) {
    char filler[91] = "";
    int lines = count("PROBE_LINES");
    memset(filler, 'x', sizeof filler - 1);
    note("start", name);
    for (int line = 0; line < lines; line++) synapsys_run_printf(run, "%09d %s\n", line, filler);
    note("end", name);
    return 0;
}

int main(void) {
    synapsys_worker *worker = synapsys_worker_new();
    events = open(getenv("PROBE_EVENTS"), O_WRONLY | O_APPEND | O_CREAT, 0644);
    synapsys_worker_register(worker, "loop", SYNAPSYS_ENDLESS, loop, "loop", NULL);
    synapsys_worker_register(worker, "chatty", SYNAPSYS_PROGRESSIVE, chatty, "chatty", NULL);
    for (int number = 5 + count("PROBE_IDLE"); number > 0; number--) {
        char name[32];
        snprintf(name, sizeof name, "idle-%d", number);
        synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, loop, "loop", NULL);
    }
    return synapsys_worker_start(worker, NULL) || synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
}
