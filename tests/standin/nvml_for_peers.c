/* The further NVML calls that the peers make, at no cost. Without them they would pay for an
 * exception at each, and would have fewer figures to handle than on a real GPU. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <stdio.h>
#include <string.h>

#include "state.h"

#define PLACE(handle) ((unsigned)(DEVICE(handle) - state->devices))
#define CALL(name, effect, ...) \
    nvmlReturn_t nvmlDevice##name(nvmlDevice_t handle, __VA_ARGS__) { effect; return NVML_SUCCESS; }

CALL(GetBAR1MemoryInfo, *bar = ((nvmlBAR1Memory_t){1 << 30, 1 << 29, 1 << 29}), nvmlBAR1Memory_t *bar)
CALL(GetClockInfo, *clock = 1755, nvmlClockType_t type, unsigned *clock)
CALL(GetMaxClockInfo, *clock = 1980, nvmlClockType_t type, unsigned *clock)
CALL(GetComputeMode, *mode = NVML_COMPUTEMODE_DEFAULT, nvmlComputeMode_t *mode)
CALL(GetCudaComputeCapability, (*major = 9, *minor = 0), int *major, int *minor)
CALL(GetDecoderUtilization, (*percent = 0, *period = 200000), unsigned *percent, unsigned *period)
CALL(GetEncoderUtilization, (*percent = 0, *period = 200000), unsigned *percent, unsigned *period)
CALL(GetDisplayActive, *active = NVML_FEATURE_DISABLED, nvmlEnableState_t *active)
CALL(GetDisplayMode, *mode = NVML_FEATURE_DISABLED, nvmlEnableState_t *mode)
CALL(GetEnforcedPowerLimit, *milliwatts = 700000, unsigned *milliwatts)
CALL(GetFanSpeed, *speed = 40, unsigned *speed)
CALL(GetIndex, *index = PLACE(handle), unsigned *index)
CALL(GetPcieThroughput, *kib = 1000, nvmlPcieUtilCounter_t counter, unsigned *kib)
CALL(GetPerformanceState, *level = NVML_PSTATE_0, nvmlPstates_t *level)
CALL(GetPersistenceMode, *mode = NVML_FEATURE_ENABLED, nvmlEnableState_t *mode)
CALL(GetPowerManagementLimit, *milliwatts = 700000, unsigned *milliwatts)
CALL(GetPowerUsage, *milliwatts = 350000, unsigned *milliwatts)
CALL(GetSerial, snprintf(serial, size, "%013u", PLACE(handle)), char *serial, unsigned size)
CALL(GetTemperature, *celsius = 55, nvmlTemperatureSensors_t sensor, unsigned *celsius)
CALL(GetTotalEccErrors, *count = 0, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
     unsigned long long *count)
CALL(IsMigDeviceHandle, *is_slice = DEVICE(handle)->parent >= 0, unsigned *is_slice)

nvmlReturn_t nvmlDeviceGetDriverModel_v2(nvmlDevice_t handle, nvmlDriverModel_t *current,
                                         nvmlDriverModel_t *pending) {
    return NVML_ERROR_NOT_SUPPORTED; /* as on any Linux */
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version) {
    *version = 13000;
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t handle, nvmlPciInfo_t *pci) {
    *pci = (nvmlPciInfo_t){.bus = PLACE(handle)};
    snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *handle) {
    for (int place = 0; place < MAX_DEVICES; place++) {
        *handle = (nvmlDevice_t)&state->devices[place];
        if (!strcmp((char *)DEVICE(*handle)->uuid, uuid)) return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

/* Every field is 0, so there is no NVLink for the peer to spend time on. */
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t handle, int count, nvmlFieldValue_t *values) {
    for (int place = 0; place < count; place++) {
        values[place].nvmlReturn = NVML_SUCCESS;
        values[place].valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        values[place].value.uiVal = 0;
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t handle, nvmlProcessUtilizationSample_t *samples,
                                             unsigned *count, unsigned long long since) {
    unsigned room = samples ? *count : 0;
    *count = DEVICE(handle)->process_count;
    if (*count > room) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (unsigned place = 0; place < *count; place++)
        samples[place] = (nvmlProcessUtilizationSample_t){
            .pid = DEVICE(handle)->processes[place].pid, .timeStamp = since + 1, .smUtil = 20};
    return NVML_SUCCESS;
}
