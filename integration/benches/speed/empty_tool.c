/* The least that any tool costs: it subscribes to kernels and does nothing with them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

enum { KERNEL_DISPATCH = 12 };

static void *sdk;

static void ignore(void) {}

static int initialize(void) {
    int (*create)(uint64_t *) = dlsym(sdk, "rocprofiler_create_context");
    int (*trace)(uint64_t, int, void *, size_t, void (*)(void), void *) =
        dlsym(sdk, "rocprofiler_configure_callback_tracing_service");
    int (*start)(uint64_t) = dlsym(sdk, "rocprofiler_start_context");
    uint64_t context = 0;
    return create(&context) || trace(context, KERNEL_DISPATCH, NULL, 0, ignore, NULL) ||
           start(context);
}

void *rocprofiler_configure(void) {
    static struct {
        size_t size;
        int (*initialize)(void);
        void (*finalize)(void);
        void *data;
    } result = {sizeof result, initialize, ignore, NULL};
    Dl_info caller;
    if (!dladdr(__builtin_return_address(0), &caller)) return NULL;
    sdk = dlopen(caller.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    return &result;
}
