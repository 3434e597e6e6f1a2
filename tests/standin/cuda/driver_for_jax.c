/* The further driver calls with which XLA starts and fills its pool. It cannot compile here. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "driver.h"

CUresult cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return CUDA_SUCCESS; }
CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) { return *can = 0; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
#define IS(name, figure) case CU_DEVICE_ATTRIBUTE_##name: *value = figure; break;
    switch (attribute) {
        IS(COMPUTE_CAPABILITY_MAJOR, 9) IS(MULTIPROCESSOR_COUNT, 132) IS(WARP_SIZE, 32)
        IS(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1)
        IS(MAX_THREADS_PER_BLOCK, 1024) IS(MAX_THREADS_PER_MULTIPROCESSOR, 2048)
        IS(MAX_BLOCK_DIM_X, 1024) IS(MAX_BLOCK_DIM_Y, 1024) IS(MAX_BLOCK_DIM_Z, 64)
        IS(MAX_GRID_DIM_X, INT32_MAX) IS(MAX_GRID_DIM_Y, 65535) IS(MAX_GRID_DIM_Z, 65535)
        IS(MAX_REGISTERS_PER_BLOCK, 65536) IS(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536)
        IS(MAX_SHARED_MEMORY_PER_BLOCK, 48 << 10) IS(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 227 << 10)
        IS(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 228 << 10) IS(L2_CACHE_SIZE, 50 << 20)
        IS(CLOCK_RATE, 1980000) IS(MEMORY_CLOCK_RATE, 2619000) IS(GLOBAL_MEMORY_BUS_WIDTH, 5120)
        default: *value = 0;
    }
    return CUDA_SUCCESS;
}

#define DESCRIBED(effect) { struct description it; TRY(standinDescribe(device, &it)); effect; return CUDA_SUCCESS; }

CUresult cuDeviceGetName(char *name, int size, CUdevice device) DESCRIBED(snprintf(name, size, "%s", it.name))
CUresult cuDeviceTotalMem(size_t *size, CUdevice device) DESCRIBED(*size = it.capacity)
CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) DESCRIBED(snprintf(id, size, "0000:%02x:00.0", it.bus))

CUresult cuMemGetInfo(size_t *free, size_t *total) {
    CUdevice device;
    TRY(cuCtxGetDevice(&device));
    DESCRIBED((*free = it.free, *total = it.capacity))
}

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags flags) {
    *size = PAGE;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    return posix_memalign(address, 4096, size) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

/* Every stream is idle, so what waits for one runs at once. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    function(data);
    return CUDA_SUCCESS;
}
