/* A test program holds CASEs and runs the one that its argument names. Its Core starts a process
 * named "once..." once, and keeps starting and stopping one named "again...". */
#ifndef CHECK_H
#define CHECK_H

#include <string.h>

#include "platform.h"

enum { PATIENCE_MS = 30000 };

#define CHECK(condition)                                                                           \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition);              \
            _exit(1);                                                                              \
        }                                                                                          \
    } while (0)

#define OK(call) CHECK((call) == SYNAPSYS_OK)

#define UNTIL(condition)                                                                           \
    for (int waited = 0; !(condition); waited++, nap()) CHECK(waited < PATIENCE_MS || (condition))

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void offer_##name(void) { offer_case(#name, name); }       \
    static void name(void)

static struct {
    const char *name;
    void (*run)(void);
} all_cases[64];
static int case_count;

static inline void offer_case(const char *name, void (*run)(void)) {
    all_cases[case_count].name = name;
    all_cases[case_count++].run = run;
}

int main(int argc, char **argv) {
    int found = 0;
    while (argc == 2 && found < case_count && strcmp(all_cases[found].name, argv[1])) found++;
    CHECK(argc == 2 && found < case_count);
    all_cases[found].run();
    return 0;
}

static inline synapsys_worker *new_with(const char *name, synapsys_body_fn body, void *data) {
    synapsys_worker *worker = synapsys_worker_new();
    OK(synapsys_worker_register(worker, name, SYNAPSYS_ENDLESS, body, data, NULL));
    return worker;
}

static inline synapsys_worker *started_with(const char *name, synapsys_body_fn body, void *data) {
    synapsys_worker *worker = new_with(name, body, data);
    OK(synapsys_worker_start(worker, NULL));
    return worker;
}

static inline synapsys_run *accepted(synapsys_worker *worker) {
    synapsys_run *run;
    OK(synapsys_worker_accept(worker, NULL, PATIENCE_MS, &run));
    return run;
}

static inline bool status_has(synapsys_worker *worker, const char *text) {
    char json[8192];
    CHECK(synapsys_worker_status(worker, json, sizeof json) > 0);
    return strstr(json, text) != NULL;
}

#define IS(worker, state) status_has(worker, "\"currentState\":\"" state "\"")
#define IS_CONNECTED(worker) status_has(worker, "\"connected\":true")

static inline int until_stopped(synapsys_run *run, void *unused) {
    (void)unused;
    return !synapsys_run_wait_stop(run, SYNAPSYS_FOREVER);
}

#endif
