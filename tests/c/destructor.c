/* A program, or a shared library, that frees its worker in a destructor. */
#include "check.h"

static synapsys_worker *worker;

void start_a_run(void) {
    worker = started_with("once", until_stopped, NULL);
    UNTIL(IS(worker, "running"));
}

CASE(as_a_program) { start_a_run(); }

__attribute__((destructor)) static void free_the_worker(void) { synapsys_worker_free(worker); }
