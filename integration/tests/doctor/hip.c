/* A HIP runtime that works on host memory, and so launches no kernel. With SLOT_* defined as the
 * functions' places in the dispatch table, it reports to rocprofiler-register as AMD's does. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static int succeed(void) { return 0; }
static int version(int *out) { return *out = 70100000, 0; }
static int allocate(void **out, size_t bytes) { return (*out = malloc(bytes)) ? 0 : 2; }
static int fill(void *to, int byte, size_t bytes) { return memset(to, byte, bytes), 0; }
static int copy(void *to, void *from, size_t bytes, int kind) {
  return memcpy(to, from, bytes), kind == 2 ? 0 : 21;
}
static int release(void *memory) { return free(memory), 0; }

#ifdef SLOT_hipMalloc
int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t,
                                           uint64_t *);
static void *table[464];

static void **announced(void) {
  if (!table[0]) {
    for (size_t slot = 1; slot < sizeof table / sizeof *table; slot++) table[slot] = succeed;
    table[0] = (void *)sizeof table;
    table[SLOT_hipRuntimeGetVersion] = version;
    table[SLOT_hipMalloc] = allocate;
    table[SLOT_hipMemset] = fill;
    table[SLOT_hipMemcpy] = copy;
    table[SLOT_hipFree] = release;
    void *tables = table;
    uint64_t id;
    rocprofiler_register_library_api_table("hip", NULL, 60300, &tables, 1, &id);
  }
  return table;
}
#define FUNCTION(name, own) ((__typeof__(&own))announced()[SLOT_##name])
#else
#define FUNCTION(name, own) own
#endif

int hipRuntimeGetVersion(int *out) { return FUNCTION(hipRuntimeGetVersion, version)(out); }
int hipMalloc(void **out, size_t bytes) { return FUNCTION(hipMalloc, allocate)(out, bytes); }
int hipMemset(void *to, int byte, size_t bytes) {
  return FUNCTION(hipMemset, fill)(to, byte, bytes);
}
int hipMemcpy(void *to, void *from, size_t bytes, int kind) {
  return FUNCTION(hipMemcpy, copy)(to, from, bytes, kind);
}
int hipDeviceSynchronize(void) { return FUNCTION(hipDeviceSynchronize, succeed)(); }
int hipFree(void *memory) { return FUNCTION(hipFree, release)(memory); }
