/* How a body sends a child program's output to Core, with synapsys_run_open_output.
 *
 *     shell_daemon 'tar czf /tmp/etc.tgz /etc'
 *
 * To supervise programs, use the `synapsys` command (docs/command.md). This gives its child no time
 * to clean up after a stop, and if it is itself killed with SIGKILL, the child lives on. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <synapsys.h>
#include <sys/wait.h>
#include <unistd.h>

static synapsys_worker *worker;

/* Returns 0 or an errno. The child leads a group, so that one signal reaches its own children. */
static int spawn(pid_t *child, char *script, int output) {
    char *argv[] = {"sh", "-c", script, NULL};
    char *env[] = {"PATH=/usr/local/bin:/usr/bin:/bin", NULL}; /* ours holds the token */
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error = posix_spawn(child, "/bin/sh", &files, &attributes, argv, env);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static void kill_group(void *leader) { kill(-*(pid_t *)leader, SIGKILL); }

static int run_script(synapsys_run *run, void *script) {
    pid_t child;
    siginfo_t end;
    int output = synapsys_run_open_output(run, SYNAPSYS_STDOUT);
    if (output < 0) return synapsys_run_fail(run, synapsys_result_text(output));
    int error = spawn(&child, script, output);
    close(output); /* the child has its own copy */
    if (error) return synapsys_run_fail(run, strerror(error));

    if (synapsys_run_on_stop(run, kill_group, &child) < 0) kill_group(&child);
    /* Not reaped yet, so that its id cannot pass to a stranger while the hook may use it. */
    while (waitid(P_PID, (id_t)child, &end, WEXITED | WNOWAIT) && errno == EINTR) {}
    synapsys_run_on_stop(run, NULL, NULL);
    kill_group(&child); /* whatever it left behind */
    waitpid(child, NULL, 0);
    return synapsys_run_stop_requested(run) ? 0 : end.si_status;
}

static void quit(int number) { (void)number, synapsys_worker_request_shutdown(worker); }

int main(int argc, char **argv) {
    synapsys_error error = {"usage: shell_daemon SCRIPT"};
    worker = synapsys_worker_new();
    struct sigaction action = {.sa_handler = quit};
    sigaction(SIGINT, &action, NULL), sigaction(SIGTERM, &action, NULL);
    bool has_failed = argc != 2 ||
                      synapsys_worker_register(worker, "script", SYNAPSYS_PROGRESSIVE, run_script,
                                               argv[1], &error) ||
                      synapsys_worker_start(worker, &error);
    if (has_failed) fprintf(stderr, "%s\n", error.message);
    else synapsys_worker_wait(worker, SYNAPSYS_FOREVER);
    signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN);
    synapsys_worker_free(worker);
    return has_failed ? 2 : 0;
}
