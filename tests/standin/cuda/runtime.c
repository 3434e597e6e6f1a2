/* Preloaded in front of the real libcudart, whose talk with the driver is undocumented. Like the
 * real one, it loads the driver at its first use, and makes a context only where one is needed. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include <cuda_runtime_api.h>

#include "driver.h"

static __thread int device;
static __thread cudaError_t last_error;

static void *driver(void) {
    static void *library;
    return library ?: (library = dlopen("libcuda.so.1", RTLD_NOW));
}

/* The two sets of error codes agree. cuda.h turns some names into versioned ones. */
#define TEXT(name) #name
#define DRIVER(name, ...) ({                                  \
    static typeof(name) *call;                                \
    if (!call) call = dlsym(driver(), TEXT(name));            \
    cudaError_t error = (cudaError_t)call(__VA_ARGS__);       \
    error ? (last_error = error) : cudaSuccess; })

static cudaError_t enter_context(void) {
    CUcontext context;
    TRY(DRIVER(cuInit, 0));
    TRY(DRIVER(cuDevicePrimaryCtxRetain, &context, device));
    return DRIVER(cuCtxSetCurrent, context);
}

cudaError_t cudaPeekAtLastError(void) { return last_error; }
cudaError_t cudaGetLastError(void) { return __atomic_exchange_n(&last_error, 0, __ATOMIC_RELAXED); }
cudaError_t cudaDriverGetVersion(int *version) { *version = CUDA_VERSION; return cudaSuccess; }

/* PyTorch asks for dozens of calls at once. Those that are missing fail only if they are used. */
static CUresult unsupported(void) { return CUDA_ERROR_NOT_SUPPORTED; }

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **call, unsigned version,
                                             unsigned long long flags,
                                             enum cudaDriverEntryPointQueryResult *status) {
    *call = dlsym(driver(), name) ?: unsupported;
    if (status) *status = cudaDriverEntryPointSuccess;
    return cudaSuccess;
}

/* Devices */

cudaError_t cudaGetDeviceCount(int *count) { return DRIVER(cuInit, 0) ?: DRIVER(cuDeviceGetCount, count); }
cudaError_t cudaGetDevice(int *ordinal) { *ordinal = device; return DRIVER(cuInit, 0); }
cudaError_t cudaSetDevice(int ordinal) { device = ordinal; return enter_context(); }

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int ordinal) {
    struct description found;
    TRY(DRIVER(cuInit, 0) ?: DRIVER(standinDescribe, ordinal, &found));
    *properties = (struct cudaDeviceProp){
        .uuid = found.uuid, .totalGlobalMem = found.capacity, .pciBusID = found.bus,
        .major = 9, .multiProcessorCount = 132, .warpSize = 32, .sharedMemPerBlock = 48 << 10,
        .maxThreadsPerBlock = 1024, .maxThreadsPerMultiProcessor = 2048,
        .maxThreadsDim = {1024, 1024, 64}, .maxGridSize = {0x7fffffff, 65535, 65535}};
    strcpy(properties->name, found.name);
    return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int ordinal, int peer) { return *can = 0; }

/* Memory */

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    struct description found;
    TRY(enter_context() ?: DRIVER(standinDescribe, device, &found));
    *free = found.free, *total = found.capacity;
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t size) {
    return enter_context() ?: DRIVER(cuMemAlloc, (CUdeviceptr *)address, size);
}

cudaError_t cudaFree(void *address) {
    return address ? DRIVER(cuMemFree, (CUdeviceptr)address) : enter_context();
}

/* The pools of cudaMallocAsync, which here keep nothing that is freed. */

static struct CUmemPoolHandle_st { uint64_t used, peak; } pools[MAX_ORDINALS];

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int ordinal) {
    *pool = &pools[ordinal];
    return cudaSuccess;
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, enum cudaMemPoolAttr what, void *value) {
    int high = what == cudaMemPoolAttrReservedMemHigh || what == cudaMemPoolAttrUsedMemHigh;
    *(uint64_t *)value = high ? pool->peak : pool->used;
    return cudaSuccess;
}

cudaError_t cudaMallocAsync(void **address, size_t size, cudaStream_t stream) {
    TRY(cudaMalloc(address, size));
    uint64_t used = __sync_add_and_fetch(&pools[device].used, ALLOCATION(*address)->size);
    if (used > pools[device].peak) pools[device].peak = used;
    return cudaSuccess;
}

cudaError_t cudaFreeAsync(void *address, cudaStream_t stream) {
    __sync_sub_and_fetch(&pools[ALLOCATION(address)->device].used, ALLOCATION(address)->size);
    return cudaFree(address);
}

cudaError_t cudaDeviceGetGraphMemAttribute(int ordinal, enum cudaGraphMemAttributeType what, void *value) {
    return *(uint64_t *)value = 0;
}

/* Streams and events, which are always idle */

static cudaError_t create(void *handle) {
    static uintptr_t last = 0x1000;
    *(uintptr_t *)handle = __sync_add_and_fetch(&last, 16);
    return enter_context();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) { return create(event); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority) {
    return create(stream);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0, *greatest = -3;
    return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status) {
    *status = cudaStreamCaptureStatusNone;
    return enter_context();
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, enum cudaStreamCaptureStatus *status,
                                     unsigned long long *id, cudaGraph_t *graph,
                                     const cudaGraphNode_t **nodes, const cudaGraphEdgeData **edges,
                                     size_t *count) {
    return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaRuntimeGetVersion(int *version) { return cudaDriverGetVersion(version); }
