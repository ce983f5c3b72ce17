/* The probe in C. README.md describes it. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <synapsys.h>
#include <time.h>
#include <unistd.h>

static int events;
static synapsys_worker *worker;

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

static void note_stop(void *name) { note("stop", name); }

static int slow(synapsys_run *run, void *name) {
    note("start", name);
    synapsys_run_on_stop(run, note_stop, name);
    synapsys_run_wait_stop(run, SYNAPSYS_FOREVER);
    nanosleep(&(struct timespec){.tv_sec = 3, .tv_nsec = 500000000}, NULL);
    note("end", name);
    return 0;
}

static int deaf(synapsys_run *run, void *name) {
    (void)run, (void)name;
    sleep(60);
    return 0;
}

static int job(synapsys_run *run, void *name) {
    synapsys_run_printf(run, "hello from job\n");
    note("start", name);
    return 0;
}

static int long_job(synapsys_run *run, void *name) {
    (void)name;
    synapsys_run_wait_stop(run, 60000);
    return 0;
}

static int crash(synapsys_run *run, void *name) {
    note("start", name);
    synapsys_run_fail(run, "boom");
    return 1;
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

static void quit(int number) {
    (void)number;
    synapsys_worker_request_shutdown(worker);
}

int main(void) {
    const char *path = getenv("PROBE_EVENTS");
    events = open(path ? path : "/dev/null", O_WRONLY | O_APPEND | O_CREAT, 0644);
    worker = synapsys_worker_new();
    synapsys_worker_register(worker, "loop", SYNAPSYS_ENDLESS, loop, "loop", NULL);
    synapsys_worker_register(worker, "slow", SYNAPSYS_ENDLESS, slow, "slow", NULL);
    synapsys_worker_register(worker, "deaf", SYNAPSYS_ENDLESS, deaf, NULL, NULL);
    synapsys_worker_register(worker, "job", SYNAPSYS_PROGRESSIVE, job, "job", NULL);
    synapsys_worker_register(worker, "long", SYNAPSYS_PROGRESSIVE, long_job, NULL, NULL);
    synapsys_worker_register(worker, "crash", SYNAPSYS_PROGRESSIVE, crash, "crash", NULL);
    synapsys_worker_register(worker, "chatty", SYNAPSYS_PROGRESSIVE, chatty, "chatty", NULL);
    for (int number = 0; number < count("PROBE_IDLE"); number++) {
        char name[32];
        snprintf(name, sizeof name, "idle-%d", number);
        synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, loop, "loop", NULL);
    }
    signal(SIGTERM, quit);
    synapsys_error error;
    int has_failed = synapsys_worker_start(worker, &error);
    if (has_failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        note("ready", "worker");
        synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
    }
    signal(SIGTERM, SIG_IGN);
    synapsys_worker_free(worker);
    return has_failed ? 2 : 0;
}
