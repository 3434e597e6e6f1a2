/* Preloaded in front of cuBLAS: enough to train a model of plain layers, on no numbers. */
#define IDLE(name) int name() { return 0; }

IDLE(cublasCreate_v2) IDLE(cublasDestroy_v2) IDLE(cublasSetMathMode) IDLE(cublasSetStream_v2)
IDLE(cublasSetWorkspace_v2) IDLE(cublasSgemm_v2) IDLE(cublasLtMatmul)

/* One algorithm is found. */
int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c, void *d,
                                   void *preference, int wanted, void *results, int *found) {
    *found = 1;
    return 0;
}
