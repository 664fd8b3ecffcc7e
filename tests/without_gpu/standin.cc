// A stand-in for CUDA, on which ONNX Runtime's real CUDA provider runs with no GPU. Memory, copies and graph capture
// are modelled. Kernels and matrix products are only written down, unless arithmetic.h is asked to compute them.
//
// standin.py builds this, and adds a function that returns 0 for each one that the provider wants and is not here.
// Only C linkage is involved, so parameters after the last one that matters are left out.

#include "libraries.h"
#include "work.h"

// What `kernel<<<...>>>` sets aside for the launch that follows it.
thread_local struct {
    dim3 grid, block;
    size_t shared_bytes;
    Stream stream;
} next_launch;

extern "C" {

// ---- Kernels: the provider registers their names as it loads ----

void* __cudaRegisterFatBinary(void* module) { return module; }

void __cudaRegisterFunction(void*, const void* function, char*, const char* name) {
    auto held = lock();
    device().kernel_names[function] = name;
}

int __cudaGetKernel(const void** kernel, const void* function) { return answer(kernel, function); }

int __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, Stream stream) {
    next_launch = {grid, block, shared_bytes, stream};
    return cudaSuccess;
}

int __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, Stream* stream) {
    *grid = next_launch.grid;
    *block = next_launch.block;
    *shared_bytes = next_launch.shared_bytes;
    *stream = next_launch.stream;
    return cudaSuccess;
}

int __cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t, Stream stream) {
    return issue_kernel(stream, function, grid, block, arguments);
}

int cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t, Stream stream) {
    return issue_kernel(stream, function, grid, block, arguments);
}

int cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t, Stream stream) {
    return issue_kernel(stream, function, grid, block, arguments);
}

int cudaLaunchKernelExC(const cudaLaunchConfig_t* launch, const void* function, void** arguments) {
    return issue_kernel(launch->stream, function, launch->gridDim, launch->blockDim, arguments);
}

// ---- Chanter's own kernels, which the real NVRTC has compiled ----

// NVRTC asks the driver for its cache of compiled code, and does without one if this fails.
int cuGetExportTable() { return cudaErrorNotSupported; }

int cudaLibraryLoadData(Handle* library) { return create(library); }

int cudaLibraryGetKernel(Handle* kernel, Handle, const char* name) {
    auto held = lock();
    create(kernel);
    device().kernel_names[*kernel] = name;
    return cudaSuccess;
}

int cudaLaunchHostFunc(Stream, void (*function)(void*), void* argument) {
    function(argument);
    return cudaSuccess;
}

// ---- Memory ----

int cudaMalloc(char** address, size_t bytes) {
    auto held = lock();
    forbid_during_capture("cudaMalloc");
    bool is_own = CALLED_BY_CHANTER;
    if (is_own && (*address = take_scratch(bytes))) return cudaSuccess;
    // The spare page keeps neighbours from touching.
    size_t end = device().allocated + whole_pages(bytes) + PAGE;
    if (end > ADDRESS_SPACE) return cudaErrorMemoryAllocation;
    log_line(format("malloc %zu at=%zu", bytes, device().allocated));
    *address = device().guarded + device().allocated;
    device().allocated = end;
    if (is_own) device().own_blocks[*address] = bytes;
    return cudaSuccess;
}

int cudaFree(void* address) {
    log_line(format("free at=%ld", offset(address)));
    return forbid_during_capture("cudaFree");
}

int cudaMallocHost(char** address, size_t bytes) {
    auto held = lock();
    forbid_during_capture("cudaMallocHost");
    *address = static_cast<char*>(aligned_alloc(PAGE, whole_pages(bytes)));
    device().pinned[*address] = bytes;
    return cudaSuccess;
}

int cudaHostAlloc(char** address, size_t bytes) { return cudaMallocHost(address, bytes); }

// The block is kept, since a captured copy may still name it.
int cudaFreeHost(const char* address) {
    auto held = lock();
    device().pinned.erase(address);
    return cudaSuccess;
}

int cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
    *attributes = {};
    if (on_device(address)) attributes->type = cudaMemoryTypeDevice;
    if (is_pinned(address)) attributes->type = cudaMemoryTypeHost;
    return cudaSuccess;
}

int cudaMemcpy(char* destination, const char* source, size_t bytes) {
    forbid_during_capture("cudaMemcpy");
    return issue(nullptr, copy_work("copysync", destination, source, bytes));
}

int cudaMemcpyAsync(char* destination, const char* source, size_t bytes, int, Stream stream) {
    Work copy = copy_work("copy", destination, source, bytes);
    return CALLED_BY_CHANTER ? issue_own_copy(stream, copy) : issue(stream, copy);
}

int cudaMemcpy2DAsync(void*, size_t, const void*, size_t, size_t width, size_t height, int, Stream stream) {
    return issue(stream, {format("copy2d %zu", width * height)});
}

int cudaMemsetAsync(char* destination, int, size_t bytes, Stream stream) {
    return issue(stream, {format("memset %zu", bytes), destination, bytes});
}

int cudaMemset(char* destination, int value, size_t bytes) {
    return cudaMemsetAsync(destination, value, bytes, nullptr);
}

// ---- Capture and replay ----

int cudaStreamBeginCapture(Stream stream, int mode) {
    auto held = lock();
    auto graph = new Graph{++device().graphs, ++device().clock};
    log_line(format("capture %d mode=%d tid=%d", graph->id, mode, gettid()));
    device().capturing[stream] = graph;
    return cudaSuccess;
}

int cudaStreamEndCapture(Stream stream, Graph** graph) {
    auto held = lock();
    *graph = device().capturing[stream];
    device().capturing.erase(stream);
    return cudaSuccess;
}

int cudaStreamIsCapturing(Stream stream, int* status) {
    auto held = lock();
    return answer<int>(status, device().capturing.count(stream));
}

int cudaGraphInstantiate(Graph** executable, Graph* graph) { return answer(executable, graph); }

int cudaGraphLaunch(Graph* graph, Stream stream) {
    auto held = lock();
    check_stream(*graph, stream);
    log_line(format("replay %d nodes=%zu", graph->id, graph->nodes.size()));
    for (Work& node : graph->nodes) {
        check_stale_source(*graph, node);
        check_overwrite(*graph, node);
        perform(node);
    }
    return cudaSuccess;
}

// ---- Streams and waits ----

CREATES_HANDLE(cudaStreamCreate)
CREATES_HANDLE(cudaStreamCreateWithPriority)
CREATES_HANDLE(cudaEventCreate)
CREATES_HANDLE(cudaEventCreateWithFlags)

int cudaStreamCreateWithFlags(Stream* stream) {
    auto held = lock();
    create(stream);
    if (CALLED_BY_CHANTER) device().own_streams.insert(*stream);
    return cudaSuccess;
}

int cudaStreamSynchronize(Stream stream) {
    auto held = lock();
    log_line("sync");
    finish_copies(stream);
    if (!device().capturing.count(stream)) return cudaSuccess;
    log_line("HAZARD sync of capturing stream");
    return cudaErrorStreamCaptureUnsupported;
}

int cudaDeviceSynchronize() {
    log_line("devicesync");
    return forbid_during_capture("cudaDeviceSynchronize");
}

// ---- One device with an H100's limits, by which the provider chooses its kernels ----

int cudaGetDevice(int* index) { return answer(index, 0); }
int cudaGetDeviceCount(int* count) { return answer(count, 1); }
int cudaRuntimeGetVersion(int* version) { return answer(version, CUDA_VERSION); }
int cudaDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
int cuDeviceTotalMem_v2(size_t* total) { return answer(total, H100_MEMORY); }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks) { return answer(blocks, 2); }

int cudaMemGetInfo(size_t* available, size_t* total) {
    *available = *total = H100_MEMORY;
    return cudaSuccess;
}

int cuMemGetInfo_v2(size_t* available, size_t* total) { return cudaMemGetInfo(available, total); }

int cudaGetDeviceProperties(cudaDeviceProp* h100) {
    *h100 = {};
    strcpy(h100->name, "Stand-in H100");
    h100->major = 9;
    h100->totalGlobalMem = H100_MEMORY;
    h100->l2CacheSize = 50 << 20;
    h100->multiProcessorCount = 132;
    h100->warpSize = 32;
    h100->maxThreadsPerBlock = 1024;
    h100->maxThreadsPerMultiProcessor = 2048;
    h100->sharedMemPerBlock = 48 << 10;
    h100->sharedMemPerBlockOptin = 227 << 10;
    h100->sharedMemPerMultiprocessor = 228 << 10;
    h100->regsPerBlock = h100->regsPerMultiprocessor = 65536;
    h100->maxThreadsDim[0] = h100->maxThreadsDim[1] = 1024;
    h100->maxThreadsDim[2] = 64;
    h100->maxGridSize[0] = 2147483647;
    h100->maxGridSize[1] = h100->maxGridSize[2] = 65535;
    return cudaSuccess;
}

int cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute) {
    cudaDeviceProp h100;
    cudaGetDeviceProperties(&h100);
    switch (attribute) {
        case cudaDevAttrComputeCapabilityMajor: return answer(value, h100.major);
        case cudaDevAttrMultiProcessorCount: return answer(value, h100.multiProcessorCount);
        case cudaDevAttrWarpSize: return answer(value, h100.warpSize);
        case cudaDevAttrMaxThreadsPerBlock: return answer(value, h100.maxThreadsPerBlock);
        case cudaDevAttrMaxThreadsPerMultiProcessor: return answer(value, h100.maxThreadsPerMultiProcessor);
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return answer<int>(value, h100.sharedMemPerBlockOptin);
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return answer<int>(value, h100.sharedMemPerMultiprocessor);
        default: return answer(value, 0);
    }
}

int cudaFuncGetAttributes(cudaFuncAttributes* attributes) {
    *attributes = {};
    attributes->ptxVersion = attributes->binaryVersion = 90;
    attributes->maxThreadsPerBlock = 1024;
    return cudaSuccess;
}

DESCRIBES_ERROR(cudaGetErrorName)
DESCRIBES_ERROR(cudaGetErrorString)

}  // extern "C"
