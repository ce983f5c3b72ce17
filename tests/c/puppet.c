/* A host that a test drives: each line of tab-separated words on stdin is one call of the C API,
 * answered by "RESULT TEXT" on stdout. */
#define _GNU_SOURCE
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <synapsys.h>
#include <unistd.h>

#include "stand_ins.h"

enum { MAX_RUNS = 16 };

static synapsys_worker *worker;
static synapsys_run *runs[MAX_RUNS];
static atomic_int hook_calls;
static char text[1 << 22];

static int body(synapsys_run *run, void *unused) {
    (void)unused;
    if (strstr(synapsys_run_name(run), "dies")) _Exit(3);
    synapsys_run_wait_stop(run, SYNAPSYS_FOREVER);
    return 0;
}

static void count_call(void *unused) { (void)unused, hook_calls++; }

static void stuck_hook(void *unused) {
    for (count_call(unused);;) sleep(1000);
}

static void stuck_logger(int32_t level, const char *message, void *unused) {
    (void)level, (void)message, stuck_hook(unused);
}

/* The place of that process's run, or else a free one. */
static synapsys_run **place_of(const char *name) {
    for (int i = 0; i < MAX_RUNS; i++)
        if (!runs[i] || !strcmp(synapsys_run_name(runs[i]), name)) return &runs[i];
    abort();
}

typedef synapsys_result take_fn(synapsys_worker *, const char *, int32_t, synapsys_run **);

static int take_run(take_fn *take, const char *name, int timeout) {
    synapsys_run *run;
    int result = take(worker, name, timeout, &run);
    if (run) {
        synapsys_run **place = place_of(name);
        synapsys_run_free(*place);
        *place = run;
        snprintf(text, sizeof text, "%lld", (long long)synapsys_run_id(run));
    }
    return result;
}

static int accept_and_leave(int count) {
    synapsys_run *run;
    int result = SYNAPSYS_OK;
    while (count-- && !result) result = synapsys_worker_accept(worker, NULL, 30000, &run);
    return result;
}

static int complete_all(int count) {
    static synapsys_run *all[1000];
    int result = SYNAPSYS_OK;
    for (int i = 0; i < count && !result; i++)
        result = synapsys_worker_accept(worker, NULL, 30000, &all[i]);
    for (int i = 0; i < count && !result; i++) {
        result = synapsys_run_complete(all[i]);
        synapsys_run_free(all[i]);
    }
    return result;
}

static void *confirm(void *run) { return synapsys_run_confirm(run), NULL; }

static int confirm_aside(synapsys_run *run) {
    pthread_t thread;
    return pthread_create(&thread, NULL, confirm, run) || pthread_detach(thread);
}

/* Skips events of other kinds. */
static int event_of_kind(int kind) {
    synapsys_event event;
    int result;
    while (!(result = synapsys_worker_next_event(worker, 30000, &event)) && event.kind != kind) {}
    if (!result) strcpy(text, event.text);
    return result;
}

static int write_numbered(synapsys_run *run, int count, int width) {
    int result = SYNAPSYS_OK;
    for (int i = 0; i < count && !result; i++) {
        size_t length = (size_t)snprintf(text, sizeof text, "%0*d\n", width, i);
        result = synapsys_run_write(run, SYNAPSYS_STDOUT, text, length);
    }
    *text = '\0';
    return result;
}

static int write_line(synapsys_run *run, const char *line) {
    synapsys_run_write(run, SYNAPSYS_STDOUT, line, strlen(line));
    return synapsys_run_write(run, SYNAPSYS_STDOUT, "\n", 1);
}

#ifndef _WIN32
/* It lives until the test kills this program's group. */
static int fork_a_child(void) {
    pid_t child = fork();
    while (!child) pause();
    return child < 0;
}

static int assign(atomic_int *knob, const char *number) {
    *knob = atoi(number);
    return SYNAPSYS_OK;
}
#endif

static int call(const char *verb, const char *a, const char *b, const char *c,
                synapsys_error *error) {
#define ON(name, expression)                                                                       \
    if (!strcmp(verb, name)) return (expression)
    synapsys_run *run = *place_of(a);
    ON("set", synapsys_worker_set(worker, a, b, error));
    ON("register", synapsys_worker_register(worker, a, SYNAPSYS_PROGRESSIVE, NULL, NULL, error));
    ON("register_body", synapsys_worker_register(worker, a, SYNAPSYS_ENDLESS, body, NULL, error));
    ON("remove", synapsys_worker_remove(worker, a));
    ON("known", synapsys_worker_set_state_known(worker, a, atoi(b)));
    ON("stuck_logger", synapsys_worker_set_logger(worker, stuck_logger, NULL));
    ON("start", synapsys_worker_start(worker, error));
    ON("begin_start", synapsys_worker_begin_start(worker, error));
    ON("accept", take_run(synapsys_worker_accept, a, atoi(b)));
    ON("reserve", take_run(synapsys_worker_reserve, a, atoi(b)));
    ON("confirm", synapsys_run_confirm(run));
    ON("wait_to_begin", synapsys_run_wait_to_begin(run, atoi(b)));
    ON("set_stop_seen", synapsys_run_set_stop_seen(run, atoi(b)));
    ON("event_of_kind", event_of_kind(atoi(a)));
    ON("confirm_aside", confirm_aside(run));
    ON("complete_all", complete_all(atoi(a)));
    ON("status", synapsys_worker_status(worker, text, sizeof text) >= (int64_t)sizeof text);
    ON("request_shutdown", (synapsys_worker_request_shutdown(worker), 0));
    ON("shutdown", synapsys_worker_shutdown(worker, atoi(a)));
    ON("wait_stop", !synapsys_run_wait_stop(run, atoi(b)));
    ON("hook", synapsys_run_on_stop(run, count_call, NULL));
    ON("stuck_hook", synapsys_run_on_stop(run, stuck_hook, NULL));
    ON("hook_calls", hook_calls);
    ON("write_numbered", write_numbered(run, atoi(b), atoi(c)));
    ON("write", write_line(run, b));
    ON("complete", synapsys_run_complete(run));
    ON("fail", synapsys_run_fail(run, b));
    ON("accept_and_leave", accept_and_leave(atoi(a)));
    ON("register_endless",
       synapsys_worker_register(worker, a, SYNAPSYS_ENDLESS, NULL, NULL, error));
#ifndef _WIN32
    ON("dns", assign(&dns_mode, a));
    ON("threads_left", assign(&threads_left, a));
    ON("clock_step", assign(&clock_step, a));
    ON("uptime_step", assign(&uptime_step, a));
    ON("dns_host", assign(&dns_host, a));
    ON("variables_read", variables_read);
    ON("disk", assign(&disk_mode, a));
    ON("syncs", syncs);
    ON("fork_a_child", fork_a_child());
    ON("drop_root", geteuid() ? 0 : setuid(65534));
#endif
#ifdef __GLIBC__
    ON("trap_floats", feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW) < 0);
#endif
    ON("chdir", chdir(a));
    abort();
}

int main(void) {
    char line[4096];
    worker = synapsys_worker_new();
    while (fgets(line, sizeof line, stdin)) {
        synapsys_error error = {""};
        const char *words[4];
        char *rest = line;
        for (int i = 0; i < 4; i++) {
            words[i] = rest;
            rest += strcspn(rest, "\t\n");
            if (*rest) *rest++ = '\0';
        }
        *text = '\0';
        int result = call(words[0], words[1], words[2], words[3], &error);
        printf("%d %s%s\n", result, error.message, text);
        fflush(stdout);
    }
    for (int i = 0; i < MAX_RUNS; i++) {
        synapsys_run_complete(runs[i]);
        synapsys_run_free(runs[i]);
    }
    synapsys_worker_free(worker);
    return 0;
}
