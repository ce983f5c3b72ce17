/* Leaves without a shutdown. usage: leaving LIBRARY return|exit|dlclose
 * It goes on to each step when a line arrives on stdin. */
#include <dlfcn.h>
#include <string.h>
#include <synapsys.h>

#define FIND(function) (__extension__(__typeof__(&function)) dlsym(library, #function))

static int body(synapsys_run *run, void *how) {
    (void)run;
    if (!strcmp(how, "exit")) getchar(), exit(0);
    return 0;
}

int main(int argc, char **argv) {
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW) : NULL;
    if (!library) return 1;
    synapsys_worker *worker = FIND(synapsys_worker_new)();
    FIND(synapsys_worker_register)(worker, "once", SYNAPSYS_ENDLESS, body, argv[2], NULL);
    if (FIND(synapsys_worker_start)(worker, NULL)) return 1;
    if (!strcmp(argv[2], "exit")) FIND(synapsys_worker_wait)(worker, SYNAPSYS_FOREVER);
    if (!strcmp(argv[2], "dlclose") && dlclose(library)) return 1;
    getchar();
    return 0;
}
