/* Loads the library as PHP does, and starts a worker. usage: deep_binding LIBRARY
 * It ends when a line arrives on stdin. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <synapsys.h>
#include <unistd.h>

#define FIND(function) (__extension__(__typeof__(&function)) dlsym(library, #function))

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND) : NULL;
    if (!library) return 1;
    /* A program that names `environ` gets its own copy of that variable, and the C library uses
     * the copy. Deep binding gives the library the original, which stays NULL. */
    char ***seen_by_library = dlsym(library, "environ");
    if (!environ || *seen_by_library) {
        fputs("`environ` is not hidden from the library, so this would test nothing\n", stderr);
        return 1;
    }
    setenv("SYNAPSYS_HOST", "set-by-the-host", 1);
    synapsys_worker *worker = FIND(synapsys_worker_new)();
    FIND(synapsys_worker_register)(worker, "once", SYNAPSYS_ENDLESS, NULL, NULL, NULL);
    if (FIND(synapsys_worker_start)(worker, NULL)) return 1;
    puts("started");
    fflush(stdout);
    getchar();
    return 0;
}
