/* What the C tests do differently on Windows. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include <synapsys.h>
#include <unistd.h>

#ifdef _WIN32
#include <windows.h>

#include <fcntl.h>
#include <tlhelp32.h>

typedef HANDLE pollable;

#define setenv(name, value, overwrites) _putenv_s(name, value)
#define unsetenv(name) _putenv_s(name, "")

static inline pollable events_of(synapsys_worker *worker) {
    HANDLE handle;
    synapsys_worker_event_handle(worker, &handle);
    return handle;
}

static inline pollable stop_of(synapsys_run *run) {
    HANDLE handle;
    synapsys_run_stop_handle(run, &handle);
    return handle;
}

/* A descriptor of the C runtime's, or an error. */
static inline int output_of(synapsys_run *run, synapsys_stream stream) {
    HANDLE handle;
    synapsys_result result = synapsys_run_open_output_handle(run, stream, &handle);
    return result ? result : _open_osfhandle((intptr_t)handle, _O_WRONLY);
}

static inline bool is_inherited(int fd) {
    DWORD flags;
    return !GetHandleInformation((HANDLE)_get_osfhandle(fd), &flags) || flags & HANDLE_FLAG_INHERIT;
}

static inline bool is_readable(pollable handle, int timeout_ms) {
    DWORD result = WaitForSingleObject(handle, (DWORD)timeout_ms);
    if (result == WAIT_FAILED) abort();
    return result == WAIT_OBJECT_0;
}

static inline void nap(void) { Sleep(1); }

static inline int thread_count(void) {
    HANDLE all = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread;
    int count = 0;
    thread.dwSize = sizeof thread;
    for (BOOL more = Thread32First(all, &thread); more; more = Thread32Next(all, &thread))
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    CloseHandle(all);
    return count;
}

/* Of pipes and sockets. Handles are small multiples of 4, and Wine does not count them. */
static inline int descriptor_count(void) {
    int count = 0;
    for (intptr_t handle = 4; handle < 4096; handle += 4)
        count += GetFileType((HANDLE)handle) == FILE_TYPE_PIPE;
    return count;
}

#else
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>

typedef int pollable;

#define events_of synapsys_worker_event_fd
#define stop_of synapsys_run_stop_fd
#define output_of synapsys_run_open_output

static inline bool is_inherited(int fd) { return fcntl(fd, F_GETFD) != FD_CLOEXEC; }

static inline bool is_readable(pollable fd, int timeout_ms) {
    struct pollfd watched = {fd, POLLIN, 0};
    return poll(&watched, 1, timeout_ms) == 1 && watched.revents == POLLIN;
}

static inline void nap(void) { poll(NULL, 0, 1); }

static inline int entries_in(const char *path) {
    DIR *folder = opendir(path);
    int count = 0;
    while (readdir(folder)) count++;
    closedir(folder);
    return count - 2;
}

/* ThreadSanitizer starts a thread of its own, along with the program's second. */
__attribute__((weak)) void tsan_init(void) __asm__("__tsan_init");

static inline int thread_count(void) {
    int count = entries_in("/proc/self/task");
    return tsan_init && count > 1 ? count - 1 : count;
}

static inline int descriptor_count(void) { return entries_in("/proc/self/fd"); }
#endif

#endif
