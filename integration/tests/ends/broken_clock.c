// Preloaded, it makes roctap panic: Rust cannot go on without its monotonic clock. That fails
// for libroctap.so alone, once a file has the name of the calling thread.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    char thread[16];
    Dl_info caller;
    if (clock == CLOCK_MONOTONIC && prctl(PR_GET_NAME, thread) == 0 && access(thread, F_OK) == 0 &&
        dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "libroctap.so")) {
        errno = EINVAL;
        return -1;
    }
    return syscall(SYS_clock_gettime, clock, time);
}
