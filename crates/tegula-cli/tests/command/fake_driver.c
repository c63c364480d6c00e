// Stands in for libcuda.so.1. VERSION, INIT_STATUS and CAPABILITY are given to the compiler.
//
// Its memory is the host's and its launches do nothing. It aborts if a call lacks the context or the capture mode
// that it needs, or if either is not put back.

#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { GLOBAL = 0, RELAXED = 2 };
static int primary;
static _Thread_local void *current;
static _Thread_local int mode = GLOBAL;

static int relaxed(void) {
    assert(current == &primary && mode == RELAXED);
    return 0;
}

__attribute__((destructor)) static void check_restored(void) { assert(!current && mode == GLOBAL); }

int cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
int cuGetErrorString(int status, const char **text) { *text = NULL; return 1; }
int cuInit(unsigned flags) { return INIT_STATUS; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetName(char *name, int room, int device) { strcpy(name, "Fake"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = (size_t)8 << 30; return 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
        case 16: *value = 132; return 0;              // multiprocessors
        case 38: *value = 50 << 20; return 0;         // L2
        case 75: *value = CAPABILITY / 10; return 0;
        case 76: *value = CAPABILITY % 10; return 0;
        case 97: *value = 227 << 10; return 0;        // shared memory
        default: *value = 1; return 0;
    }
}

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &primary; return 0; }
int cuCtxGetCurrent(void **context) { *context = current; return 0; }
int cuCtxPushCurrent_v2(void *context) { assert(!current); current = context; return 0; }
int cuCtxPopCurrent_v2(void **context) { assert(current); *context = current; current = NULL; return 0; }

int cuThreadExchangeStreamCaptureMode(int *other) {
    int old = mode;
    mode = *other;
    *other = old;
    return 0;
}

int cuFuncGetAttribute(int *value, int attribute, void *function) {
    *value = attribute == 4 ? 40 : attribute == 3 ? 24 : 0;  // registers, and local memory
    return relaxed();
}

int cuStreamSynchronize(void *stream) { return relaxed(); }
int cuModuleLoadData(void **module, const char *text) { assert(strstr(text, ".version")); return relaxed(); }
int cuMemAllocFromPoolAsync(void **address, size_t bytes, void *pool, void *stream) { *address = malloc(bytes); return relaxed(); }
int cuMemFreeAsync(void *address, void *stream) { free(address); return relaxed(); }
int cuMemsetD8Async(void *address, uint8_t byte, size_t bytes, void *stream) { memset(address, byte, bytes); return 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t bytes, void *stream) { memcpy(to, from, bytes); return relaxed(); }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes, void *stream) { memcpy(to, from, bytes); return relaxed(); }
int cuEventElapsedTime(float *milliseconds, void *start, void *end) { *milliseconds = 2; return relaxed(); }
