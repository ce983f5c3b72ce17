/* A library that starts a worker from its constructor, and so under the loader's lock. */
#include <synapsys.h>

synapsys_worker *worker;

__attribute__((constructor)) static void begin(void) {
    worker = synapsys_worker_new();
    printf("start gave %d\n", synapsys_worker_start(worker, NULL));
    fflush(stdout);
}
