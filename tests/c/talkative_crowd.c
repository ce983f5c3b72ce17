/* Thousands of hosted runs that write far more than the buffer holds. After each step it prints
 * the step's name, and waits for a line on stdin, so that a test can read its memory. */
#include "check.h"

enum { RUNS = 3000, LINES = 2000 };
static synapsys_run *runs[RUNS];

static void pause_after(const char *step) {
    puts(step);
    fflush(stdout);
    CHECK(getchar() == '\n');
}

static synapsys_worker *accept_all(void) {
    char name[32];
    synapsys_worker *worker = synapsys_worker_new();
    for (int i = 0; i < RUNS; i++) {
        snprintf(name, sizeof name, "once-%d", i);
        OK(synapsys_worker_register(worker, name, SYNAPSYS_PROGRESSIVE, NULL, NULL, NULL));
    }
    OK(synapsys_worker_start(worker, NULL));
    for (int i = 0; i < RUNS; i++) {
        OK(synapsys_worker_reserve(worker, NULL, PATIENCE_MS, &runs[i]));
        OK(synapsys_run_confirm(runs[i]));
    }
    for (int i = 0; i < RUNS; i++) OK(synapsys_run_wait_to_begin(runs[i], PATIENCE_MS));
    pause_after("accepted");
    return worker;
}

static void write_line(synapsys_run *run, int number) {
    int width = atoi(getenv("LINE_WIDTH"));
    CHECK(synapsys_run_printf(run, "%0*d\n", width, number) >= 0);
}

static void end_all(synapsys_worker *worker) {
    pause_after("written");
    for (int i = 0; i < RUNS; i++) {
        OK(synapsys_run_complete(runs[i]));
        synapsys_run_free(runs[i]);
    }
    pause_after("ended");
    synapsys_worker_free(worker);
}

CASE(one_run_after_another) {
    synapsys_worker *worker = accept_all();
    for (int i = 0; i < RUNS; i++)
        for (int line = 0; line < LINES; line++) write_line(runs[i], line);
    end_all(worker);
}

CASE(all_runs_in_turn) {
    synapsys_worker *worker = accept_all();
    for (int line = 0; line < LINES; line++)
        for (int i = 0; i < RUNS; i++) write_line(runs[i], line);
    end_all(worker);
}
