// The work that the stand-in really does when STANDIN_KERNELS names a build of kernels_on_cpu.cc: Chanter's own
// kernels, matrix products, and casts between f32 and bf16. That is enough for a graph made of nothing else.

#pragma once

#include "bf16.h"
#include "device.h"

// cuBLAS's code for f32. Any other type is taken to be bf16.
constexpr int F32 = 0;

// One of a product's three matrices, stored columns first, with the step from each of a batch to the next.
struct Matrix {
    char* data;
    int type, leading;
    long step = 0;
    bool is_transposed = false;

    long index(int entry, int row, int column) const {
        return entry * step + (is_transposed ? column + long{row} * leading : row + long{column} * leading);
    }

    float read(long at) const {
        return type == F32 ? reinterpret_cast<float*>(data)[at] : from_bf16(reinterpret_cast<uint16_t*>(data)[at]);
    }

    void write(long at, float value) const {
        if (type == F32) reinterpret_cast<float*>(data)[at] = value;
        else reinterpret_cast<uint16_t*>(data)[at] = to_bf16(value);
    }
};

struct Product {
    int m, n, k, batch;
    float alpha, beta;
    Matrix left, right, result;

    void operator()() const {
        for (int entry = 0; entry < batch; ++entry) {
            for (int at = 0; at < m * n; ++at) {
                int row = at % m, column = at / m;
                float sum = 0;
                for (int inner = 0; inner < k; ++inner) {
                    sum += left.read(left.index(entry, row, inner)) * right.read(right.index(entry, inner, column));
                }
                long place = result.index(entry, row, column);
                result.write(place, alpha * sum + (beta ? beta * result.read(place) : 0));
            }
        }
    }
};

// Empty for a kernel that the stand-in cannot run.
std::function<void()> kernel_arithmetic(const std::string& name, unsigned blocks, unsigned threads, void** arguments) {
    std::function<void()> arithmetic;
    if (name.starts_with("chanter_")) {
        using Prepare = void (*)(const char*, unsigned, unsigned, void**, std::function<void()>*);
        static auto prepare = Prepare(dlsym(dlopen(device().kernels_library, RTLD_NOW), "prepare_launch"));
        prepare(name.c_str(), blocks, threads, arguments, &arithmetic);
    }
    bool narrows = name.find("_UnaryElementWiseIfNS_8BFloat16ENS0_7OP_Cast") != std::string::npos;
    bool widens = name.find("_UnaryElementWiseINS_8BFloat16EfNS0_7OP_Cast") != std::string::npos;
    if (narrows || widens) {
        Matrix from{*static_cast<char**>(arguments[0]), widens}, to{*static_cast<char**>(arguments[1]), narrows};
        arithmetic = [from, to, count = *static_cast<long*>(arguments[3])] {
            for (long at = 0; at < count; ++at) to.write(at, from.read(at));
        };
    }
    return arithmetic;
}
