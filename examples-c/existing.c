/* A program that logs with printf, hands work to other threads and sometimes crashes, with a worker
 * added. With the argument "test" it runs its job as a unit test would. */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <synapsys.h>

static synapsys_worker *worker;

static void resize_images(void) { printf("resized 3 images\n"); }

static void *task(void *run) {
    synapsys_run_set_current(run);
    resize_images(); /* its printf now reaches Core too */
    synapsys_run_set_current(NULL);
    synapsys_run_release(run);
    return NULL;
}

static int thumbnails(synapsys_run *run, void *unused) {
    (void)unused;
    do {
        pthread_t thread;
        if (pthread_create(&thread, NULL, task, synapsys_run_retain(run))) abort();
        pthread_detach(thread);
    } while (!synapsys_run_wait_stop(run, 500));
    return 0;
}

static int faulty(synapsys_run *run, void *unused) {
    (void)run;
    assert(unused != NULL);
    return 0;
}

static int impatient(synapsys_run *run, void *unused) {
    (void)run, (void)unused;
    fputs("cannot open the input\n", stderr);
    exit(3);
}

static void on_crash(int number) {
    synapsys_worker_report_crash(worker, number == SIGABRT ? "aborted" : "invalid access", 3000);
    signal(number, SIG_DFL);
    raise(number);
}

static void on_exit_call(void) { synapsys_worker_report_crash(worker, "exit was called", 3000); }

static void report_crashes(void) {
    struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
    sigaction(SIGABRT, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    atexit(on_exit_call);
}

static void quit(int number) {
    (void)number;
    synapsys_worker_request_shutdown(worker);
}

static int test_thumbnails(void) {
    synapsys_run *run = synapsys_run_rehearse_body("thumbnails", thumbnails, NULL);
    bool has_worked = synapsys_run_wait_for_output(run, "resized", 5000) == SYNAPSYS_OK;
    synapsys_run_rehearse_stop(run, SYNAPSYS_STOP_OPERATOR);
    synapsys_run_wait_for_end(run, 5000);
    bool has_stopped = synapsys_run_rehearsal_state(run) == SYNAPSYS_STATE_IDLE;
    synapsys_run_free(run);
    return !(has_worked && has_stopped);
}

int main(int argc, char **argv) {
    synapsys_error error;
    if (synapsys_capture_stdio()) fputs("Core will not see what this program prints\n", stderr);
    if (argc == 2 && !strcmp(argv[1], "test")) return test_thumbnails();
    worker = synapsys_worker_new();
    if (synapsys_worker_register(worker, "thumbnails", SYNAPSYS_ENDLESS, thumbnails, NULL,
                                 &error) ||
        synapsys_worker_register(worker, "faulty", SYNAPSYS_PROGRESSIVE, faulty, NULL, &error) ||
        synapsys_worker_register(worker, "exits", SYNAPSYS_PROGRESSIVE, impatient, NULL, &error) ||
        synapsys_worker_start(worker, &error)) {
        fprintf(stderr, "%s\n", error.message);
        synapsys_worker_free(worker);
        return 2;
    }
    report_crashes();
    signal(SIGINT, quit), signal(SIGTERM, quit);
    synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
    synapsys_worker_shutdown(worker, SYNAPSYS_CONFIGURED_TIMEOUT);
    return 0; /* the worker is not freed, since the handlers are still in place */
}
