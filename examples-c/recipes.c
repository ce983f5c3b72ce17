/* The recipes of docs/c-api.md, as one worker. It ends after its host-run process has run. */
#define _POSIX_C_SOURCE 200809L
#include <poll.h>
#include <synapsys.h>
#include <sys/socket.h>
#include <unistd.h>

static int poll_for_input(synapsys_run *run, void *socket) {
    struct pollfd watched[] = {{synapsys_run_stop_fd(run), POLLIN, 0}, {*(int *)socket, POLLIN, 0}};
    if (watched[0].fd < 0) return synapsys_run_fail(run, "out of descriptors");
    while (!synapsys_run_should_stop(run)) {
        char bytes[256];
        if (poll(watched, 2, -1) < 1 || !watched[1].revents) continue;
        ssize_t count = read(watched[1].fd, bytes, sizeof bytes);
        if (count <= 0) return synapsys_run_fail(run, "the socket closed");
        synapsys_run_write(run, SYNAPSYS_STDOUT, bytes, (size_t)count);
    }
    return 0;
}

static void hang_up(void *socket) { shutdown(*(int *)socket, SHUT_RDWR); }

static int block_on_input(synapsys_run *run, void *socket) {
    char byte;
    synapsys_run_on_stop(run, hang_up, socket);
    while (read(*(int *)socket, &byte, 1) > 0) {}
    synapsys_run_on_stop(run, NULL, NULL); /* from here on, the hook is not running */
    return 0;
}

static void serve_one_start(synapsys_worker *worker) {
    synapsys_run *run;
    if (synapsys_worker_accept(worker, "export", SYNAPSYS_FOREVER, &run) != SYNAPSYS_OK) return;
    synapsys_run_printf(run, "exporting\n");
    synapsys_run_complete(run); /* or synapsys_run_fail(run, "why") */
    synapsys_run_free(run);
}

static void log_to_file(int32_t level, const char *message, void *file) {
    fprintf(file, "%s %s\n", level >= SYNAPSYS_LOG_WARNING ? "!!" : "--", message);
}

static void print_status(synapsys_worker *worker) {
    char json[4096];
    int64_t length = synapsys_worker_status(worker, json, sizeof json);
    if (length >= 0 && length < (int64_t)sizeof json) puts(json);
}

int main(void) {
    int sockets[2][2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[0]) ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[1]) || write(sockets[0][1], "hello\n", 6) != 6)
        return 1;

    synapsys_error error;
    synapsys_worker *worker = synapsys_worker_new();
    synapsys_worker_set_logger(worker, log_to_file, stderr);
    if (synapsys_worker_set(worker, "prompt-reports", "on", &error) ||
        synapsys_worker_register(worker, "poll", SYNAPSYS_ENDLESS, poll_for_input, sockets[0],
                                 &error) ||
        synapsys_worker_register(worker, "block", SYNAPSYS_ENDLESS, block_on_input, sockets[1],
                                 &error) ||
        synapsys_worker_register(worker, "export", SYNAPSYS_PROGRESSIVE, NULL, NULL, &error) ||
        synapsys_worker_start(worker, &error)) {
        fprintf(stderr, "%s\n", error.message);
        synapsys_worker_free(worker);
        return 2;
    }
    serve_one_start(worker);
    bool all_stopped = synapsys_worker_shutdown(worker, SYNAPSYS_CONFIGURED_TIMEOUT) == SYNAPSYS_OK;
    print_status(worker);
    synapsys_worker_free(worker);
    return !all_stopped;
}
