/* A worker inside a libuv loop. It starts no thread of its own, and never waits for Core.
 * Its job reports the free memory twice a second, and fails below a limit. usage: libuv [MIB] */
#include <signal.h>
#include <synapsys.h>
#include <uv.h>

static synapsys_worker *worker;
static uv_poll_t events;
static uv_signal_t interrupt, terminate;
static int exit_code;

static struct {
    synapsys_run *run; /* NULL between runs */
    uv_timer_t timer;  /* active once the run has begun */
    unsigned long long least_mib;
} job;

/* `failure` is NULL for a run that ends well. */
static void end_job(const char *failure) {
    uv_timer_stop(&job.timer);
    if (failure) synapsys_run_fail(job.run, failure);
    else synapsys_run_complete(job.run);
    synapsys_run_free(job.run);
    job.run = NULL;
}

static void on_tick(uv_timer_t *timer) {
    unsigned long long mib = uv_get_free_memory() >> 20;
    char line[64];
    int length = snprintf(line, sizeof line, "%llu MiB free\n", mib);
    (void)timer;
    /* Not synapsys_run_printf, since a write to stdout can block. */
    synapsys_run_write(job.run, SYNAPSYS_STDOUT, line, (size_t)length);
    if (mib < job.least_mib) end_job("too little memory is free");
}

/* Core hears of a start before the work begins. After a TIMEOUT, BEGIN says when to ask again. */
static void advance_job(void) {
    if (!job.run) return;
    if (synapsys_run_should_stop(job.run)) end_job(NULL);
    else if (uv_is_active((uv_handle_t *)&job.timer)) return;
    else if (synapsys_run_wait_to_begin(job.run, 0) == SYNAPSYS_OK)
        uv_timer_start(&job.timer, on_tick, 0, 500);
}

static void take_start(const char *name) {
    synapsys_run *run;
    if (synapsys_worker_reserve(worker, name, 0, &run) != SYNAPSYS_OK) return;
    if (synapsys_run_confirm(run) != SYNAPSYS_OK) {
        synapsys_run_free(run);
        return;
    }
    job.run = run;
    advance_job();
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

static void on_events(uv_poll_t *poll, int status, int ready) {
    synapsys_event event;
    (void)status, (void)ready;
    while (synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_OK) {
        switch (event.kind) {
        case SYNAPSYS_EVENT_STARTED:
            if (event.level == SYNAPSYS_OK) break;
            fprintf(stderr, "%s\n", event.text);
            exit_code = 2;
            synapsys_worker_request_shutdown(worker);
            break;
        case SYNAPSYS_EVENT_START:
            take_start(event.text);
            break;
        case SYNAPSYS_EVENT_BEGIN:
        case SYNAPSYS_EVENT_STOP:
            advance_job();
            break;
        case SYNAPSYS_EVENT_SHUTDOWN:
            synapsys_worker_begin_shutdown(worker, SYNAPSYS_CONFIGURED_TIMEOUT);
            break;
        case SYNAPSYS_EVENT_FINISHED:
            uv_walk(poll->loop, close_handle, NULL); /* With no handle left, uv_run returns. */
            return;
        }
    }
}

static void on_signal(uv_signal_t *handle, int number) {
    (void)handle, (void)number;
    synapsys_worker_request_shutdown(worker);
}

int main(int argc, char **argv) {
    uv_loop_t *loop = uv_default_loop();
    synapsys_error error = {"cannot watch the worker's events"};
    job.least_mib = argc > 1 ? strtoull(argv[1], NULL, 10) : 0;

    worker = synapsys_worker_new();
    int descriptor = synapsys_worker_event_fd(worker);
    /* With no body, a process is run by the host. */
    if (descriptor < 0 || uv_poll_init(loop, &events, descriptor) ||
        synapsys_worker_register(worker, "memory", SYNAPSYS_ENDLESS, NULL, NULL, &error) ||
        synapsys_worker_begin_start(worker, &error)) {
        fprintf(stderr, "%s\n", error.message);
        synapsys_worker_free(worker);
        return 2;
    }
    uv_poll_start(&events, UV_READABLE, on_events);
    uv_timer_init(loop, &job.timer);
    uv_signal_init(loop, &interrupt);
    uv_signal_init(loop, &terminate);
    uv_signal_start(&interrupt, on_signal, SIGINT);
    uv_signal_start(&terminate, on_signal, SIGTERM);

    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
    synapsys_worker_free(worker); /* After FINISHED, this does not wait. */
    return exit_code;
}
