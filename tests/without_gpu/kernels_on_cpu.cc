// Chanter's own CUDA kernels, compiled for the CPU, for the stand-in to run.
//
// A block's threads are coroutines. They take turns, and each runs until it next waits for the others.

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "bf16.h"

using std::min;

struct {
    unsigned x;
} blockIdx, blockDim, threadIdx;

constexpr size_t MAX_THREADS = 1024, STACK_BYTES = 64 << 10;
ucontext_t scheduler, threads[MAX_THREADS];
const std::function<void()>* running;
unsigned unfinished;
bool has_finished[MAX_THREADS];

void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }

// This waits for the whole block, which is right so long as all its warps shuffle alike.
float __shfl_xor_sync(unsigned, float value, int apart) {
    static float offered[MAX_THREADS];
    offered[threadIdx.x] = value;
    __syncthreads();
    value = offered[threadIdx.x ^ apart];
    __syncthreads();
    return value;
}

void run_thread() {
    (*running)();
    has_finished[threadIdx.x] = true;
    --unfinished;
}

void run_block(const std::function<void()>& kernel) {
    static char stacks[MAX_THREADS][STACK_BYTES];
    running = &kernel;
    for (unfinished = 0; unfinished < blockDim.x; ++unfinished) {
        ucontext_t& thread = threads[unfinished];
        getcontext(&thread);
        thread.uc_stack = {stacks[unfinished], 0, STACK_BYTES};
        thread.uc_link = &scheduler;
        makecontext(&thread, run_thread, 0);
        has_finished[unfinished] = false;
    }
    while (unfinished) {
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {
            if (!has_finished[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
        }
    }
}

float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
float __fdividef(float top, float bottom) { return top / bottom; }
float rsqrtf(float x) { return 1 / sqrtf(x); }
unsigned rounded_pair(float low, float high) { return to_bf16(low) | unsigned{to_bf16(high)} << 16; }

#define __device__
#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define __expf expf
#include "kernels.cu"

// The arguments are copied now, as CUDA copies them, since a captured kernel runs later.
template <typename... Parameters>
std::function<void()> with_arguments(void (*kernel)(Parameters...), void** arguments) {
    std::tuple<Parameters...> copied;
    std::apply([&](auto&... each) { (memcpy(&each, *arguments++, sizeof each), ...); }, copied);
    return [=] { std::apply(kernel, copied); };
}

#define KERNEL(name) {#name, [](void** arguments) { return with_arguments(name, arguments); }}

extern "C" void prepare_launch(const char* name, unsigned blocks, unsigned threads, void** arguments,
                               std::function<void()>* launch) {
    static const std::map<std::string, std::function<std::function<void()>(void**)>> kernels = {
        KERNEL(chanter_norm),      KERNEL(chanter_activation), KERNEL(chanter_pick_rows),
        KERNEL(chanter_join_keys), KERNEL(chanter_shares),     KERNEL(chanter_window_attention),
    };
    *launch = [=, kernel = kernels.at(name)(arguments)] {
        blockDim.x = threads;
        for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) run_block(kernel);
    };
}
