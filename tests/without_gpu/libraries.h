// The stand-in's cuBLAS, cuBLASLt and cuDNN.

#pragma once

#include "work.h"

#define CUDNN_WORK(name) \
    int name(Handle handle) { return issue(stream_of(handle), {"cudnn " #name}); }

extern "C" {

// ---- cuBLAS: a product's sizes and result are known, which is what lets an overwrite be seen ----

int cublasCreate_v2(Handle* handle) {
    log_line("cublasCreate");
    return create(handle);
}

int cublasSetStream_v2(Handle handle, Stream stream) { return set_stream(handle, stream); }
int cublasGetMathMode(Handle, int* mode) { return answer(mode, 0); }

int cublasGemmStridedBatchedEx(Handle handle, int a_turned, int b_turned, int m, int n, int k, float* alpha, char* a,
                               int a_type, int lda, long a_step, char* b, int b_type, int ldb, long b_step, float* beta,
                               char* c, int c_type, int ldc, long c_step, int batch, int compute) {
    Matrix left{a, a_type, lda, a_step, a_turned != 0}, right{b, b_type, ldb, b_step, b_turned != 0};
    return issue_product(handle, {m, n, k, batch, *alpha, *beta, left, right, {c, c_type, ldc, c_step}}, compute);
}

int cublasGemmEx(Handle handle, int a_turned, int b_turned, int m, int n, int k, float* alpha, char* a, int a_type,
                 int lda, char* b, int b_type, int ldb, float* beta, char* c, int c_type, int ldc, int compute) {
    return cublasGemmStridedBatchedEx(handle, a_turned, b_turned, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0,
                                      beta, c, c_type, ldc, 0, 1, compute);
}

int cublasSgemmStridedBatched(Handle handle, int a_turned, int b_turned, int m, int n, int k, float* alpha, char* a,
                              int lda, long a_step, char* b, int ldb, long b_step, float* beta, char* c, int ldc,
                              long c_step, int batch) {
    return cublasGemmStridedBatchedEx(handle, a_turned, b_turned, m, n, k, alpha, a, F32, lda, a_step, b, F32, ldb,
                                      b_step, beta, c, F32, ldc, c_step, batch, 0);
}

int cublasSgemm_v2(Handle handle, int a_turned, int b_turned, int m, int n, int k, float* alpha, char* a, int lda,
                   char* b, int ldb, float* beta, char* c, int ldc) {
    return cublasGemmEx(handle, a_turned, b_turned, m, n, k, alpha, a, F32, lda, b, F32, ldb, beta, c, F32, ldc, 0);
}

int cublasSgemmBatched(Handle handle, int, int, int m, int n, int k, void*, void*, int, void*, int, void*, void*, int,
                       int batch) {
    return issue_product(handle, {m, n, k, batch});
}

int cublasGemmBatchedEx(Handle handle, int, int, int m, int n, int k, void*, void*, int type, int, void*, int, int,
                        void*, void*, int, int, int batch, int compute) {
    return issue_product(handle, {m, n, k, batch, 1, 0, {nullptr, type}}, compute);
}

int cublasSgeam(Handle handle, int, int, int m, int n) {
    return issue(stream_of(handle), {format("geam %d %d", m, n)});
}

int cublasScopy_v2(Handle handle, int count) { return issue(stream_of(handle), {format("scopy %d", count)}); }

DESCRIBES_ERROR(cublasGetStatusName)
DESCRIBES_ERROR(cublasGetStatusString)

// ---- cuBLASLt: sizes are inside descriptors that are not kept, so products are only counted ----

CREATES_HANDLE(cublasLtCreate)
CREATES_HANDLE(cublasLtMatmulDescCreate)
CREATES_HANDLE(cublasLtMatrixLayoutCreate)
CREATES_HANDLE(cublasLtMatmulPreferenceCreate)

int cublasLtMatmulAlgoGetHeuristic(Handle, void*, void*, void*, void*, void*, void*, int, void* found, int* count) {
    constexpr size_t HEURISTIC_BYTES = 96;
    memset(found, 0, HEURISTIC_BYTES);
    return answer(count, 1);
}

int cublasLtMatmul(Handle, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                   size_t, Stream stream) {
    return issue(stream, {"ltmatmul"});
}

// ---- cuDNN: enough for a convolution to find a plan. Each operation counts as one launch ----

int cudnnCreate(Handle* handle) {
    log_line("cudnnCreate");
    return create(handle);
}

int cudnnSetStream(Handle handle, Stream stream) { return set_stream(handle, stream); }
int cudnnGetStream(Handle handle, Stream* stream) { return answer(stream, stream_of(handle)); }
size_t cudnnGetVersion() { return CUDNN_VERSION; }
size_t cudnnGetCudartVersion() { return CUDA_VERSION; }
void cudnnGetLastErrorString(char* text) { *text = '\0'; }
int cudnnBackendCreateDescriptor(int, Handle* descriptor) { return create(descriptor); }
int cudnnGetReductionWorkspaceSize(Handle, void*, void*, void*, size_t* bytes) { return answer<size_t>(bytes, 0); }
int cudnnGetReductionIndicesSize(Handle, void*, void*, void*, size_t* bytes) { return answer<size_t>(bytes, 0); }

// Every list has one element, so that there is one engine to choose. It has no notes, which could rule it out, and
// no knobs. The numbers are cuDNN 9's codes, since its headers come only in a very large wheel.
int cudnnBackendGetAttribute(Handle, int attribute, int type, long room, long* count, void* elements) {
    constexpr int KNOB_CHOICES = 302, KNOB_INFO = 1302;
    constexpr int INT64 = 3, NUMERICAL_NOTE = 11, BEHAVIOUR_NOTE = 19, INT32 = 23, CHAR = 24;
    bool empty =
        type == NUMERICAL_NOTE || type == BEHAVIOUR_NOTE || attribute == KNOB_CHOICES || attribute == KNOB_INFO;
    if (count) *count = empty ? 0 : 1;
    if (elements && room) memset(elements, 0, type == INT64 ? 8 : type == INT32 ? 4 : type == CHAR ? 1 : 0);
    return 0;
}

DESCRIBES_ERROR(cudnnGetErrorString)
CREATES_HANDLE(cudnnCreateTensorDescriptor)
CREATES_HANDLE(cudnnCreateReduceTensorDescriptor)
CREATES_HANDLE(cudnnCreateActivationDescriptor)
CREATES_HANDLE(cudnnCreateFilterDescriptor)
CREATES_HANDLE(cudnnCreateConvolutionDescriptor)
CUDNN_WORK(cudnnBackendExecute)
CUDNN_WORK(cudnnReduceTensor)
CUDNN_WORK(cudnnAddTensor)
CUDNN_WORK(cudnnBatchNormalizationForwardInference)
CUDNN_WORK(cudnnSoftmaxForward)
CUDNN_WORK(cudnnActivationForward)
CUDNN_WORK(cudnnConvolutionForward)
CUDNN_WORK(cudnnConvolutionBiasActivationForward)
CUDNN_WORK(cudnnPoolingForward)

}  // extern "C"
