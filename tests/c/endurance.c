/* Many lives, and many threads at once. */
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { THREADS = 6, ROUNDS = 12, RUNS_PER_ROUND = 20 };

static synapsys_worker *worker;
static atomic_int runs, releases;

static void count(void *counter) { ++*(atomic_int *)counter; }

static int say_and_wait(synapsys_run *run, void *began) {
    synapsys_run_write(run, SYNAPSYS_STDOUT, "a line\nand a half", 17);
    count(began);
    return until_stopped(run, NULL);
}

static void live_once(void) {
    atomic_int began = 0;
    worker = started_with("once", say_and_wait, &began);
    CHECK(synapsys_worker_event_fd(worker) >= 0);
    UNTIL(began);
    synapsys_worker_free(worker);
}

/* Weak, because the stress case is also built without AddressSanitizer. */
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);

static int heap_in_use(void) {
    UNTIL(thread_count() == 1);
    return (int)__sanitizer_get_current_allocated_bytes();
}

CASE(a_thousand_lives_leave_nothing_behind) {
    int descriptors = descriptor_count();
    for (int i = 0; i < 10; i++) live_once();
    int before = heap_in_use();
    for (int i = 0; i < 1000; i++) live_once();
    int after = heap_in_use();
    fprintf(stderr, "heap: %d bytes, then %d\n", before, after);
    CHECK(before > 0 && after - before < 1000 && descriptor_count() == descriptors);
}

static void poke_run(void *run) {
    synapsys_run_write(run, SYNAPSYS_STDERR, "hook\n", 5);
    CHECK(synapsys_run_should_stop(run));
}

static void exercise(synapsys_run *run, unsigned *seed) {
    static const char line[20000] = "a line\n";
    for (int i = 0; i < 10; i++) {
        int result = 0, fd;
        switch (rand_r(seed) % 7) {
        case 0:
            result = synapsys_run_on_stop(run, poke_run, run);
            break;
        case 1:
            result = synapsys_run_on_stop(run, NULL, NULL);
            break;
        case 2:
            result = synapsys_run_request_stop(run);
            break;
        case 3:
            result = synapsys_run_stop_fd(run);
            break;
        case 4:
            synapsys_run_wait_stop(run, 1);
            break;
        case 5:
            result = synapsys_run_write(run, SYNAPSYS_STDOUT, line, sizeof line);
            break;
        default:
            CHECK((fd = synapsys_run_open_output(run, SYNAPSYS_STDOUT)) >= 0);
            CHECK(write(fd, line, 100) == 100 && !close(fd));
        }
        CHECK(result >= 0);
    }
    if (rand_r(seed) % 2) OK(synapsys_run_fail(run, "bad luck"));
    runs++;
}

static int exercise_borrowed(synapsys_run *run, void *unused) {
    unsigned seed = (unsigned)runs;
    exercise(run, &seed);
    return unused != NULL;
}

static void *exercise_worker(void *number) {
    unsigned seed = (unsigned)(uintptr_t)number;
    for (synapsys_result accepted = SYNAPSYS_OK; accepted != SYNAPSYS_CLOSED;) {
        char name[32];
        synapsys_event event;
        synapsys_run *run;
        snprintf(name, sizeof name, "again-%d", rand_r(&seed) % 40);
        synapsys_body_fn body = rand_r(&seed) % 2 ? exercise_borrowed : NULL;
        synapsys_result added =
            synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, body, NULL, NULL);
        CHECK(!added || added == SYNAPSYS_ERR_ARGUMENT || added == SYNAPSYS_ERR_STATE);
        synapsys_result started = synapsys_worker_start(worker, NULL);
        CHECK(!started || started == SYNAPSYS_ERR_STATE);
        synapsys_worker_set_state_known(worker, name, rand_r(&seed) % 8);
        CHECK(synapsys_worker_next_event(worker, 1, &event) >= 0);
        CHECK(synapsys_worker_event_fd(worker) >= 0 && synapsys_worker_status(worker, NULL, 0) > 0);
        CHECK((accepted = synapsys_worker_accept(worker, NULL, 1, &run)) >= 0);
        if (run) exercise(run, &seed);
        synapsys_run_free(run);
        if (runs >= RUNS_PER_ROUND)
            CHECK(synapsys_worker_shutdown(worker, rand_r(&seed) % 50) >= 0);
    }
    return NULL;
}

CASE(the_whole_api_from_many_threads) {
    int descriptors = descriptor_count();
    for (uintptr_t round = 0; round < ROUNDS; round++) {
        pthread_t threads[THREADS];
        runs = 0;
        worker = synapsys_worker_new();
        OK(synapsys_worker_set(worker, "log-target", round % 2 ? "events" : "stderr", NULL));
        OK(synapsys_worker_on_release(worker, count, &releases));
        for (uintptr_t i = 0; i < THREADS; i++)
            CHECK(
                !pthread_create(&threads[i], NULL, exercise_worker, (void *)(round * THREADS + i)));
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
        synapsys_worker_free(worker);
        UNTIL(releases == (int)round + 1);
    }
    UNTIL(thread_count() == 1 && descriptor_count() == descriptors);
}
