/* Forks while the heartbeat thread is inside a step of a TLS handshake. The child must find that
 * step over, since it may hold a lock that `exit` needs. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "check.h"

enum { TLS_HANDSHAKE_RECORD = 22 };

static atomic_int step_has_begun, fork_has_begun, step_is_over;

/* Stands in for the C library's, to hold up the step that sends the first handshake message. */
ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    if (*(const char *)parts->iov_base == TLS_HANDSHAKE_RECORD && !step_has_begun++) {
        UNTIL(fork_has_begun);
        usleep(200000); /* A fork that does not wait for the step happens now. */
        step_is_over = 1;
    }
    return syscall(SYS_writev, descriptor, parts, count);
}

static void note_the_fork(void) { fork_has_begun = 1; }

CASE(a_fork_waits_for_the_step) {
    int status;
    synapsys_worker *worker = started_with("a", NULL, NULL);
    /* The handler that is installed last runs first, before the library's. */
    CHECK(!pthread_atfork(note_the_fork, NULL, NULL));
    UNTIL(step_has_begun);
    pid_t child = fork();
    if (!child) exit(!step_is_over);
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
    UNTIL(IS_CONNECTED(worker));
    synapsys_worker_free(worker);
}
