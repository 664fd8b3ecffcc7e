// Issuing work to a stream.

#pragma once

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
        if (work.source) move_bytes(work);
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
    return issue(stream, {size + device().kernel_names[function]});
}

// cuBLAS's code for f32. Any other type is taken to be two bytes wide.
constexpr int F32 = 0;

// `result` is null where the results are scattered, and so cannot be checked.
int issue_product(Handle handle, int m, int n, int k, int batch, char* result, int type = F32, int compute = 0) {
    size_t bytes = result ? size_t(m) * n * batch * (type == F32 ? 4 : 2) : 0;
    auto description = format("gemm %d %d %d %d type=%d compute=%d", m, n, k, batch, type, compute);
    return issue(stream_of(handle), {description, result, bytes});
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
