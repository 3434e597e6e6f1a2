/* What driver.c offers runtime.c beyond the driver's own calls. */
#pragma once
#include <cuda.h>

enum { MAX_ORDINALS = 16, PAGE = 2 << 20 };

struct description {
    int bus;
    size_t capacity, free;
    CUuuid uuid;
    char name[96];
};

CUresult standinDescribe(CUdevice device, struct description *description);

/* A made-up address has this just before it. */
struct allocation {
    CUdevice device;
    size_t size;
};
#define ALLOCATION(address) ((struct allocation *)(address) - 1)

#define TRY(call) do { int result = (call); if (result) return result; } while (0)
