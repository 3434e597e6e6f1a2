/* Driver calls that succeed and do nothing. */
#define IDLE(name) int name() { return 0; }

IDLE(cuMemMap) IDLE(cuMemSetAccess) IDLE(cuMemUnmap) IDLE(cuMemcpyHtoDAsync_v2) IDLE(cuMemFreeHost)
IDLE(cuCtxGetStreamPriorityRange) IDLE(cuCtxSynchronize)
IDLE(cuDevicePrimaryCtxRelease_v2) IDLE(cuDevicePrimaryCtxSetFlags_v2)
IDLE(cuStreamCreate) IDLE(cuStreamCreateWithPriority) IDLE(cuStreamDestroy_v2)
IDLE(cuStreamIsCapturing) IDLE(cuStreamQuery) IDLE(cuStreamSynchronize) IDLE(cuStreamWaitEvent)
IDLE(cuEventCreate) IDLE(cuEventDestroy_v2) IDLE(cuEventQuery) IDLE(cuEventRecord)
