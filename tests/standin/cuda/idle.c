/* Calls that succeed and do nothing: enough to train a model of plain layers, on no numbers. */
#define IDLE(name) int name() { return 0; }

IDLE(cuMemMap) IDLE(cuMemSetAccess) IDLE(cuMemUnmap)
IDLE(cudaMemPoolSetAttribute) IDLE(cudaMemPoolTrimTo) IDLE(cudaDeviceSetGraphMemAttribute)
IDLE(cudaThreadExchangeStreamCaptureMode) IDLE(cudaEventDestroy) IDLE(cudaEventQuery)
IDLE(__cudaGetKernel) IDLE(__cudaPushCallConfiguration) IDLE(__cudaPopCallConfiguration)

IDLE(cublasCreate_v2) IDLE(cublasDestroy_v2) IDLE(cublasSetMathMode) IDLE(cublasSetStream_v2)
IDLE(cublasSetWorkspace_v2) IDLE(cublasSgemm_v2) IDLE(cublasLtMatmul)

/* One algorithm is found. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *results, int *found) {
    *found = 1;
    return 0;
}

/* These make a context, as freeing nothing does. */
int cudaFree(void *address);
#define IN_CONTEXT(name) int name() { return cudaFree(0); }

IN_CONTEXT(cudaDeviceSynchronize) IN_CONTEXT(cudaEventSynchronize) IN_CONTEXT(cudaStreamSynchronize)
IN_CONTEXT(cudaStreamQuery) IN_CONTEXT(cudaStreamWaitEvent)
IN_CONTEXT(cudaEventRecord) IN_CONTEXT(cudaEventRecordWithFlags)
IN_CONTEXT(cudaMemcpy) IN_CONTEXT(cudaMemcpyAsync) IN_CONTEXT(cudaMemsetAsync)
IN_CONTEXT(__cudaLaunchKernel) IN_CONTEXT(cudaLaunchKernel)
