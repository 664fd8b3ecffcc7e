// The stand-in's model of a device: its memory, its log, and the work that is issued to it.
//
// Lines are appended to the file that STANDIN_LOG names:
//   eager WORK                  work that was issued outside a capture
//   capture N mode=M tid=T      the capture of graph N began
//   node N WORK                 work that was captured into graph N
//   replay N nodes=M            graph N was launched
//   sync, devicesync            the host waited for a stream, or for the device
//   malloc, free, cublasCreate, cudnnCreate
//   HAZARD ...                  something that would go wrong on a real device
// WORK is one of:
//   kernel BLOCKS THREADS NAME
//   gemm M N K BATCH type=T compute=C
//   copy|copysync A2B BYTES dst=OFFSET src=OFFSET     where A and B are D (device), P (pinned) or H (other host memory)
//   copy2d BYTES, memset BYTES, geam M N, scopy N, ltmatmul, cudnn NAME

#pragma once

#include <dlfcn.h>
#include <driver_types.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vector_types.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

using Stream = void*;
using Handle = void*;

constexpr size_t PAGE = 4096;
// Addresses are never used twice, so this bounds all the allocations of a process together.
constexpr size_t ADDRESS_SPACE = 256ul << 30;
// Copies of this size or more are logged but not made, so that weights take no memory.
constexpr size_t LARGE_COPY = 4ul << 20;
constexpr size_t H100_MEMORY = 80ul << 30;
constexpr int CUDA_VERSION = 13000;
constexpr int CUDNN_VERSION = 91900;

// ---- State ----

// One kernel, product, copy or memset. A kernel's arguments are opaque, so its destination is unknown.
struct Work {
    std::string description;
    char* destination = nullptr;
    size_t bytes = 0;
    const char* source = nullptr;
    // For a captured or pending copy from the host: what the source held then.
    std::string captured_source = {};
    bool reported_stale = false;
    // What it computes, if the stand-in does that. See arithmetic.h.
    std::function<void()> arithmetic = {};
};

struct Graph {
    int id;
    long captured_at;
    std::vector<Work> nodes = {};
};

struct HostWrite {
    size_t bytes;
    long written_at;
};

// A copy of Chanter's between pinned memory and the device, which is under way until its stream is waited for.
struct PendingCopy {
    Work copy;
    Stream stream;
};

struct Device {
    std::recursive_mutex mutex;
    FILE* log;
    const char* kernels_library = getenv("STANDIN_KERNELS");
    // Two views of the same memory. Callers get addresses in `guarded`, so a host access to one crashes, unless
    // kernels are to run on the host.
    char* guarded;
    char* accessible;
    size_t allocated = 0;
    // Puts captures and host writes in order.
    long clock = 0;
    int graphs = 0;
    std::map<const void*, std::string> kernel_names;
    std::map<Stream, Graph*> capturing;
    std::map<Handle, Stream> handle_streams;
    std::map<const char*, size_t> pinned;
    std::map<char*, HostWrite> host_writes;
    std::vector<PendingCopy> pending;
    // The blocks that Chanter allocated, as opposed to the provider's arenas, and the streams that it made.
    std::map<const char*, size_t> own_blocks;
    std::set<Stream> own_streams;
    // Where captured products write inside the provider's arenas, and how many bytes.
    std::map<char*, size_t> scratch;

    Device() {
        const char* path = getenv("STANDIN_LOG");
        log = fopen(path ? path : "/dev/null", "ae");
        require(log, "standin: cannot open STANDIN_LOG");
        // Whole lines, so that a crash loses none and several processes can share the file.
        setvbuf(log, nullptr, _IOLBF, 1 << 16);

        int file = memfd_create("device", MFD_CLOEXEC);
        require(file >= 0 && ftruncate(file, ADDRESS_SPACE) == 0, "standin: cannot make device memory");
        guarded = view(file, kernels_library ? PROT_READ | PROT_WRITE : PROT_NONE);
        accessible = view(file, PROT_READ | PROT_WRITE);
    }

    static char* view(int file, int access) {
        void* start = mmap(nullptr, ADDRESS_SPACE, access, MAP_SHARED | MAP_NORESERVE, file, 0);
        require(start != MAP_FAILED, "standin: cannot map device memory");
        return static_cast<char*>(start);
    }

    static void require(bool holds, const char* problem) {
        if (!holds) {
            perror(problem);
            abort();
        }
    }
};

// Never destroyed: the provider calls in from its own static constructors and destructors.
Device& device() {
    static Device* only = new Device;
    return *only;
}

std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(device().mutex); }

// ---- The log ----

__attribute__((format(printf, 1, 2))) std::string format(const char* pattern, ...) {
    char text[2048];
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(text, sizeof text, pattern, arguments);
    va_end(arguments);
    return text;
}

void log_line(const std::string& line) { fprintf(device().log, "%s\n", line.c_str()); }

// ---- Addresses ----

size_t whole_pages(size_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

bool on_device(const void* address) {
    return address >= device().guarded && address < device().guarded + ADDRESS_SPACE;
}

// Where an address lies in device memory, or -1 for the host's.
long offset(const void* address) {
    return on_device(address) ? static_cast<const char*>(address) - device().guarded : -1;
}

bool lies_in(const std::map<const char*, size_t>& blocks, const void* address) {
    auto held = lock();
    auto block = blocks.upper_bound(static_cast<const char*>(address));
    if (block == blocks.begin()) return false;
    --block;
    return address < block->first + block->second;
}

bool is_pinned(const void* address) { return lies_in(device().pinned, address); }

// Chanter calls CUDA for its own tensors, and the provider for everything else.
#define CALLED_BY_CHANTER (!is_in_provider(__builtin_return_address(0)))

bool is_in_provider(const void* code) {
    Dl_info found;
    return dladdr(code, &found) && strstr(found.dli_fname, "libonnxruntime");
}

const char* memory_letter(const void* address) { return on_device(address) ? "D" : is_pinned(address) ? "P" : "H"; }

void move_bytes(const Work& copy) {
    auto reach = [](const char* address) {
        return on_device(address) ? device().accessible + offset(address) : const_cast<char*>(address);
    };
    if (copy.bytes < LARGE_COPY) memmove(reach(copy.destination), reach(copy.source), copy.bytes);
}

void perform(const Work& work) {
    if (work.source) move_bytes(work);
    if (work.arithmetic) work.arithmetic();
}
