/* The soak's worker: 50 endless and 50 progressive processes. Prints each thing that a run does. */
#include <poll.h>
#include <signal.h>
#include <synapsys.h>
#include <unistd.h>

static synapsys_worker *worker;
/* With any argument, progressive jobs last long enough to be interrupted. */
static bool are_jobs_long;

static void quit(int number) { (void)number, synapsys_worker_request_shutdown(worker); }

static void note(const char *what, synapsys_run *run) {
    printf("%s %s %lld %d\n", what, synapsys_run_name(run), (long long)synapsys_run_id(run),
           getpid());
}

static void note_the_stop(void *run) { note("told", run); }

static int endless(synapsys_run *run, void *unused) {
    note("began", run);
    synapsys_run_on_stop(run, note_the_stop, run);
    while (!synapsys_run_wait_stop(run, 5000)) synapsys_run_write(run, SYNAPSYS_STDOUT, "on\n", 3);
    poll(NULL, 0, (int)(synapsys_run_id(run) % 1999)); /* some stops outlast an interval */
    note("ended", run);
    return unused != NULL;
}

static int progressive(synapsys_run *run, void *unused) {
    bool fails = !unused && synapsys_run_id(run) % 7 == 0;
    note("began", run);
    int lasts_ms = (int)(synapsys_run_id(run) % 1999);
    if (are_jobs_long && synapsys_run_wait_stop(run, lasts_ms)) note("told", run);
    note("ended", run);
    return fails;
}

int main(int argc, char **argv) {
    char name[32];
    are_jobs_long = argc > 1 && argv[1];
    worker = synapsys_worker_new();
    signal(SIGTERM, quit);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < 100; i++) {
        snprintf(name, sizeof name, "p%d", i);
        if (i % 2) synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, endless, NULL, NULL);
        else synapsys_worker_register(worker, name, SYNAPSYS_PROGRESSIVE, progressive, NULL, NULL);
    }
    if (synapsys_worker_start(worker, NULL)) return 2;
    synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
    return synapsys_worker_shutdown(worker, SYNAPSYS_CONFIGURED_TIMEOUT);
}
