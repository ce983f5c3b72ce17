/* Times single calls. Its Core starts every process whose name begins with "once". */
#include <pthread.h>
#include <string.h>
#include <synapsys.h>
#include <time.h>

enum { CHECKS = 200000000, LINES = 20000 };

typedef struct {
    synapsys_run *run;
    double ns_per_line;
} writer;

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *write_lines(void *argument) {
    writer *self = argument;
    char line[101];
    memset(line, 'x', 100);
    line[100] = '\n';
    double began = now_ns();
    for (int i = 0; i < LINES; i++)
        synapsys_run_write(self->run, SYNAPSYS_STDOUT, line, sizeof line);
    self->ns_per_line = (now_ns() - began) / LINES;
    return NULL;
}

int main(void) {
    const char *names[] = {"once-alone", "once-left", "once-right"};
    writer writers[3];
    pthread_t threads[3];
    synapsys_worker *worker = synapsys_worker_new();
    for (int i = 0; i < 3; i++)
        synapsys_worker_register(worker, names[i], SYNAPSYS_ENDLESS, NULL, NULL, NULL);
    if (synapsys_worker_start(worker, NULL)) return 1;
    for (int i = 0; i < 3; i++)
        synapsys_worker_accept(worker, names[i], SYNAPSYS_FOREVER, &writers[i].run);

    pthread_create(&threads[0], NULL, write_lines, &writers[0]);
    pthread_join(threads[0], NULL);
    for (int i = 1; i < 3; i++) pthread_create(&threads[i], NULL, write_lines, &writers[i]);
    for (int i = 1; i < 3; i++) pthread_join(threads[i], NULL);
    double began = now_ns();
    for (int i = 0; i < CHECKS && !synapsys_run_should_stop(writers[0].run); i++) {}

    printf("should_stop, ns:%f\n", (now_ns() - began) / CHECKS);
    printf("write a line, one run, ns:%f\n", writers[0].ns_per_line);
    printf("write a line, two runs at once, ns:%f\n",
           (writers[1].ns_per_line + writers[2].ns_per_line) / 2);
    return 0;
}
