#define _GNU_SOURCE
#include "stand_ins.h"

#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) (__extension__(__typeof__(&function)) dlsym(RTLD_NEXT, #function))

atomic_int dns_mode, threads_left = -1;
atomic_int disk_mode, syncs, variables_read, clock_step, uptime_step, dns_host = 1;

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **found) {
    int mode = dns_mode;
    (void)name;
    if (mode == DNS_FAILS) return EAI_NONAME;
    if (mode == DNS_IS_SLOW) sleep(1);
    while (mode == DNS_HANGS) pause();
    char address[32];
    snprintf(address, sizeof address, "127.0.0.%d", dns_host);
    return REAL(getaddrinfo)(address, service, hints, found);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *),
                   void *argument) {
    if (threads_left == 0) return EAGAIN;
    if (threads_left > 0) threads_left--;
    return REAL(pthread_create)(thread, attributes, work, argument);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = (int)syscall(SYS_clock_gettime, clock, now);
    if (clock == CLOCK_REALTIME) now->tv_sec += clock_step;
    if (clock == CLOCK_MONOTONIC) now->tv_sec += uptime_step;
    return result;
}

char *getenv(const char *name) {
    variables_read++;
    return REAL(getenv)(name);
}

int fdatasync(int descriptor) {
    syncs++;
    while (disk_mode == DISK_HANGS) usleep(1000);
    if (disk_mode == DISK_IS_SLOW) usleep(100000);
    if (disk_mode == DISK_IS_FULL) return errno = ENOSPC, -1;
    return REAL(fdatasync)(descriptor);
}
