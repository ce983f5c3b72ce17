/* Replacements for libc functions, which the library then calls in place of the real ones. */
#ifndef STAND_INS_H
#define STAND_INS_H

#include <stdatomic.h>

/* No name is ever really looked up: an answer is always 127.0.0.`dns_host`. */
enum { DNS_ANSWERS, DNS_FAILS, DNS_HANGS, DNS_IS_SLOW };
extern atomic_int dns_mode, dns_host;

/* How many more threads may be created. Negative is any number. */
extern atomic_int threads_left;

/* Seconds added to the wall clock, and to the monotonic one. */
extern atomic_int clock_step, uptime_step;

/* How often the library has called `getenv`. */
extern atomic_int variables_read;

/* What becomes of `fdatasync`, and how often it has been called. */
enum { DISK_WORKS, DISK_IS_FULL, DISK_HANGS, DISK_IS_SLOW };
extern atomic_int disk_mode, syncs;

#endif
