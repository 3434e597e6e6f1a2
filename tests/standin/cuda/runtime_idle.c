/* Runtime calls that succeed and do nothing. */
#define IDLE(name) int name() { return 0; }

IDLE(cudaMemPoolSetAttribute) IDLE(cudaMemPoolTrimTo) IDLE(cudaDeviceSetGraphMemAttribute)
IDLE(cudaThreadExchangeStreamCaptureMode) IDLE(cudaEventDestroy) IDLE(cudaEventQuery)
IDLE(__cudaGetKernel) IDLE(__cudaPushCallConfiguration) IDLE(__cudaPopCallConfiguration)

/* These make a context, as freeing nothing does. */
int cudaFree(void *address);
#define IN_CONTEXT(name) int name() { return cudaFree(0); }

IN_CONTEXT(cudaDeviceSynchronize) IN_CONTEXT(cudaEventSynchronize) IN_CONTEXT(cudaStreamSynchronize)
IN_CONTEXT(cudaStreamQuery) IN_CONTEXT(cudaStreamWaitEvent)
IN_CONTEXT(cudaEventRecord) IN_CONTEXT(cudaEventRecordWithFlags)
IN_CONTEXT(cudaMemcpy) IN_CONTEXT(cudaMemcpyAsync) IN_CONTEXT(cudaMemsetAsync)
IN_CONTEXT(__cudaLaunchKernel) IN_CONTEXT(cudaLaunchKernel)
