// bf16 numbers on the CPU.

#pragma once

#include <bit>
#include <cstdint>

inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

// To the nearest, and from halfway to the even one.
inline uint16_t to_bf16(float value) {
    auto bits = std::bit_cast<uint32_t>(value);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
