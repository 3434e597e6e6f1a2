/* A stand-in for libcuda.so.1, compiled against NVIDIA's cuda.h. It books memory with books.py. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "driver.h"

enum { CONTEXT_BYTES = 520 << 20, HEADER = 4096, LINE = 256 };

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int books, device_count, owner;
static struct CUctx_st { int active; } contexts[MAX_ORDINALS];
static __thread CUcontext current;

static const char *ask(const char *format, ...) {
    static __thread char answer[LINE];
    va_list words;
    va_start(words, format);
    pthread_mutex_lock(&lock);
    vdprintf(books, format, words);
    ssize_t length = TEMP_FAILURE_RETRY(read(books, answer, LINE - 1));
    pthread_mutex_unlock(&lock);
    va_end(words);
    answer[length < 0 ? 0 : length] = 0;
    return answer;
}

/* As with the real driver, a child that is forked after cuInit can do nothing. */
static CUresult check(CUdevice device) {
    if (owner != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    return device < 0 || device >= device_count ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS;
}

static CUresult take(CUdevice device, long size) {
    TRY(check(device));
    return atoi(ask("take %d %ld\n", device, size)) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static void connect_to_books(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path, getenv("STANDIN_CUDA_SOCKET") ?: "", sizeof address.sun_path - 1);
    books = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(books, (struct sockaddr *)&address, sizeof address)) return;
    device_count = atoi(visible ? ask("see %s\n", visible) : ask("see_all\n"));
    owner = getpid();
}

CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, connect_to_books);
    return device_count ? check(0) : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "error of the stand-in";
    return CUDA_SUCCESS;
}

/* Devices and contexts */

CUresult standinDescribe(CUdevice device, struct description *found) {
    TRY(check(device));
    char uuid[33];
    sscanf(ask("describe %d\n", device), "%d %zu %zu %32s %95[^\n]", &found->bus, &found->capacity,
           &found->free, uuid, found->name);
    for (int i = 0; i < 16; i++) sscanf(uuid + 2 * i, "%2hhx", &found->uuid.bytes[i]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) { *count = device_count; return check(0); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return check(*device = ordinal); }

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    struct description found;
    TRY(standinDescribe(device, &found));
    *uuid = found.uuid;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    TRY(check(device));
    *context = &contexts[device];
    pthread_mutex_lock(&lock);
    CUresult result = (*context)->active ? CUDA_SUCCESS : take(device, CONTEXT_BYTES);
    (*context)->active = result == CUDA_SUCCESS;
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    TRY(check(device));
    *flags = 0, *active = contexts[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) { current = context; return check(0); }
CUresult cuCtxGetCurrent(CUcontext *context) { *context = current; return check(0); }
CUresult cuCtxGetDevice(CUdevice *device) { return check(*device = current - contexts); }

/* Memory. Its addresses are reserved, so that they are distinct, and cannot be read. */

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wanted,
                             unsigned long long flags) {
    char *start = mmap(NULL, HEADER + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    mprotect(start, HEADER, PROT_READ | PROT_WRITE);
    *address = (CUdeviceptr)start + HEADER;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    return munmap((char *)address - HEADER, HEADER + size) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t size, CUdevice device) {
    size = (size + PAGE - 1) / PAGE * PAGE;
    TRY(take(device, size));
    TRY(cuMemAddressReserve(address, size, 0, 0, 0));
    *ALLOCATION(*address) = (struct allocation){device, size};
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
    return current ? allocate(address, size, current - contexts) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemFree(CUdeviceptr address) {
    TRY(take(ALLOCATION(address)->device, -ALLOCATION(address)->size));
    return cuMemAddressFree(address, ALLOCATION(address)->size);
}

/* For expandable segments. Mapping them is in driver_idle.c. */

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags) {
    return allocate(handle, size, properties->location.id);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) { return cuMemFree(handle); }
