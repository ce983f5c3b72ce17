/* Puts shell commands under Core's control, from one thread and one poll() loop.
 *
 *     shell_daemon backup='tar czf /tmp/etc.tgz /etc' -e clock='while date; do sleep 1; done'
 *
 * -e marks the next command as endless. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <synapsys.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_UNTIL_SIGKILL = 5 };

typedef struct {
    char *command;
    synapsys_run *run; /* NULL unless it is running */
    pid_t pid;
    bool terminated;
} job;

extern char **environ;
static synapsys_worker *worker;
static job *jobs;
static int job_count, running, signal_pipe[2];
static volatile sig_atomic_t out_of_patience;

static void on_signal(int number) {
    int saved = errno;
    if (number == SIGTERM || number == SIGINT) synapsys_worker_request_shutdown(worker);
    if (number == SIGALRM) out_of_patience = 1;
    ssize_t ignored = write(signal_pipe[1], "", 1); /* a full pipe wakes the loop too */
    (void)ignored;
    errno = saved;
}

static void handle_signals(void (*handler)(int)) {
    const int numbers[] = {SIGTERM, SIGINT, SIGCHLD, SIGALRM};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART};
    for (int i = 0; i < 4; i++) sigaction(numbers[i], &action, NULL);
}

/* Returns 0 or an errno. The child leads a process group, so that a stop reaches its children. */
static int spawn(job *job, int out, int err) {
    char *argv[] = {"sh", "-c", job->command, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    int error = posix_spawn(&job->pid, "/bin/sh", &files, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

static void end(job *job, const char *failure) {
    if (failure) synapsys_run_fail(job->run, failure);
    else synapsys_run_complete(job->run);
    synapsys_run_free(job->run);
    job->run = NULL;
    running--;
}

static void begin(synapsys_run *run) {
    job *job = synapsys_run_user_data(run);
    job->run = run;
    job->terminated = false;
    running++;
    int out = synapsys_run_open_output(run, SYNAPSYS_STDOUT);
    int err = synapsys_run_open_output(run, SYNAPSYS_STDERR);
    int error = out < 0 || err < 0 ? EMFILE : spawn(job, out, err);
    if (out >= 0) close(out);
    if (err >= 0) close(err);
    if (error) end(job, strerror(error));
}

static void tend(job *job) {
    int status;
    char failure[64];
    if (waitpid(job->pid, &status, WNOHANG) == job->pid) {
        bool exited = WIFEXITED(status);
        int code = exited ? WEXITSTATUS(status) : WTERMSIG(status);
        bool obeyed = job->terminated && code == (exited ? 128 + SIGTERM : SIGTERM);
        snprintf(failure, sizeof failure, exited ? "exit status %d" : "killed by signal %d", code);
        end(job, code == 0 || obeyed ? NULL : failure);
    } else if (out_of_patience) {
        kill(-job->pid, SIGKILL);
    } else if (synapsys_run_should_stop(job->run) && !job->terminated) {
        kill(-job->pid, SIGTERM);
        job->terminated = true;
    }
}

static void serve(int event_fd) {
    struct pollfd watched[] = {{event_fd, POLLIN, 0}, {signal_pipe[0], POLLIN, 0}};
    bool closing = false;
    while (!closing || running) {
        char signals[64];
        synapsys_event event;
        synapsys_run *run;
        poll(watched, 2, -1);
        while (read(signal_pipe[0], signals, sizeof signals) > 0) {}
        while (synapsys_worker_next_event(worker, 0, &event) == SYNAPSYS_OK) {
            if (event.kind == SYNAPSYS_EVENT_SHUTDOWN) closing = true, alarm(SECONDS_UNTIL_SIGKILL);
        }
        while (synapsys_worker_accept(worker, NULL, 0, &run) == SYNAPSYS_OK) begin(run);
        for (int i = 0; i < job_count; i++)
            if (jobs[i].run) tend(&jobs[i]);
    }
}

/* Returns NULL, or what is wrong. */
static const char *set_up(char **arguments, synapsys_error *error) {
    const char *usage = "usage: shell_daemon [-e] NAME=COMMAND [[-e] NAME=COMMAND]...";
    for (; *arguments; arguments++) {
        synapsys_process_type type = SYNAPSYS_PROGRESSIVE;
        if (!strcmp(*arguments, "-e")) type = SYNAPSYS_ENDLESS, arguments++;
        char *equals = *arguments ? strchr(*arguments, '=') : NULL;
        if (!equals) return usage;
        *equals = '\0';
        jobs[job_count].command = equals + 1;
        if (synapsys_worker_register(worker, *arguments, type, NULL, &jobs[job_count++], error))
            return error->message;
    }
    if (!job_count) return usage;
    if (synapsys_worker_event_fd(worker) < 0 || pipe(signal_pipe)) return "out of descriptors";
    for (int i = 0; i < 2; i++) {
        fcntl(signal_pipe[i], F_SETFL, O_NONBLOCK);
        fcntl(signal_pipe[i], F_SETFD, FD_CLOEXEC);
    }
    handle_signals(on_signal);
    return synapsys_worker_start(worker, error) ? error->message : NULL;
}

int main(int argc, char **argv) {
    synapsys_error error;
    worker = synapsys_worker_new();
    jobs = calloc((size_t)argc, sizeof *jobs);
    const char *problem = jobs ? set_up(argv + 1, &error) : "out of memory";
    if (problem) fprintf(stderr, "%s\n", problem);
    else serve(synapsys_worker_event_fd(worker));
    handle_signals(SIG_IGN);
    synapsys_worker_free(worker);
    free(jobs);
    return problem ? 2 : 0;
}
