/* Preloaded, this makes everything under /home seem to be on NFS, or on one that hangs. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { NFS = 0x6969 };

int statfs(const char *path, struct statfs *facts) {
    int result = (int)syscall(SYS_statfs, path, facts);
    if (strncmp(path, "/home/", strlen("/home/")) == 0) {
        while (getenv("HOME_HANGS")) pause();
        facts->f_type = NFS;
    }
    return result;
}
