// Issuing work to a stream.

#pragma once

#include "arithmetic.h"
#include "hazards.h"

// Adds work to the graph that the stream is capturing, or else does it at once.
int issue(Stream stream, Work work) {
    auto held = lock();
    if (auto capture = device().capturing.find(stream); capture != device().capturing.end()) {
        Graph& graph = *capture->second;
        if (work.source && !on_device(work.source)) work.captured_source.assign(work.source, work.bytes);
        log_line(format("node %d ", graph.id) + work.description);
        if (!work.source && on_device(work.destination) && !lies_in(device().own_blocks, work.destination)) {
            device().scratch[work.destination] = work.bytes;
        }
        graph.nodes.push_back(std::move(work));
    } else {
        log_line("eager " + work.description);
        perform(work);
    }
    return cudaSuccess;
}

Stream stream_of(Handle handle) {
    auto held = lock();
    return device().handle_streams[handle];
}

int set_stream(Handle handle, Stream stream) {
    auto held = lock();
    device().handle_streams[handle] = stream;
    return 0;
}

Work copy_work(const char* kind, char* destination, const char* source, size_t bytes) {
    auto description = format("%s %s2%s %zu dst=%ld src=%ld", kind, memory_letter(source), memory_letter(destination),
                              bytes, offset(destination), offset(source));
    return {description, destination, bytes, source};
}

// A download holds NaN until its stream is waited for, so a read that comes too early fails Chanter's own check.
int issue_own_copy(Stream stream, Work copy) {
    auto held = lock();
    issue(stream, copy);
    if (!on_device(copy.source)) {
        note_host_write(copy);
        copy.captured_source.assign(copy.source, copy.bytes);
    } else if (!on_device(copy.destination)) {
        memset(copy.destination, 0xff, copy.bytes);
    } else {
        return cudaSuccess;
    }
    device().pending.push_back({std::move(copy), stream});
    return cudaSuccess;
}

void finish_copies(Stream stream) {
    auto& pending = device().pending;
    auto others = std::stable_partition(pending.begin(), pending.end(), [&](auto& one) { return one.stream == stream; });
    for (auto one = pending.begin(); one != others; ++one) {
        const Work& copy = one->copy;
        if (on_device(copy.source)) {
            memset(copy.destination, 0, copy.bytes);
            move_bytes(copy);
        } else {
            check_unchanged_source(copy);
        }
    }
    pending.erase(pending.begin(), others);
}

// Chanter's tensors once came from a session's arena. With STANDIN_ARENA_FAULT set they land where they did then: in
// the scratch space of a graph that was captured earlier. A test uses this to show that the fault is caught.
char* take_scratch(size_t bytes) {
    auto& scratch = device().scratch;
    auto fitting = std::find_if(scratch.begin(), scratch.end(), [&](auto& block) { return block.second > bytes; });
    if (!getenv("STANDIN_ARENA_FAULT") || fitting == scratch.end()) return nullptr;
    return scratch.extract(fitting).key();
}

int issue_kernel(Stream stream, const void* function, dim3 grid, dim3 block, void** arguments) {
    auto held = lock();
    check_kernel_arguments(device().kernel_names[function], arguments);
    auto size = format("kernel %ld %u ", long{grid.x} * grid.y * grid.z, block.x * block.y * block.z);
    const std::string& name = device().kernel_names[function];
    Work work{size + name};
    if (device().kernels_library) work.arithmetic = kernel_arithmetic(name, grid.x, block.x, arguments);
    return issue(stream, work);
}

// The result has no address where it is scattered, and so cannot be checked or computed.
int issue_product(Handle handle, const Product& product, int compute = 0) {
    const auto& [m, n, k, batch, alpha, beta, left, right, result] = product;
    size_t bytes = result.data ? size_t(m) * n * batch * (result.type == F32 ? 4 : 2) : 0;
    Work work{format("gemm %d %d %d %d type=%d compute=%d", m, n, k, batch, left.type, compute), result.data, bytes};
    if (device().kernels_library && result.data) work.arithmetic = product;
    return issue(stream_of(handle), work);
}

// ---- Small answers ----

template <typename Value>
int answer(Value* place, Value value) {
    *place = value;
    return 0;
}

int create(Handle* handle) { return answer(handle, calloc(1, 64)); }

#define CREATES_HANDLE(name) \
    int name(Handle* handle) { return create(handle); }
#define DESCRIBES_ERROR(name) \
    const char* name() { return "an error in the CUDA stand-in"; }
