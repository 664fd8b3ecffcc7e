// Each kernel does in one launch what takes ONNX Runtime several, and moves 16 bytes at a time.
//
// NVRTC compiles this at load, with BF16 defined for a bf16 bundle. The arithmetic is always f32. `operators.rs`
// checks the sizes: every width is a whole number of packs, and a kernel with a block for each row has a thread for
// each of the row's packs, in whole warps and up to 512.

#ifdef BF16
typedef unsigned short Number;
#else
typedef float Number;
#endif

constexpr int PACK = 8;
constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffff;
constexpr float LOWEST = -3e38f;

#define EACH(index) _Pragma("unroll") for (int index = 0; index < PACK; ++index)

// Neighbouring numbers of one row.
struct alignas(16) Pack {
    float at[PACK];
};

__device__ Pack filled(float value) {
    Pack pack;
    EACH(i) pack.at[i] = value;
    return pack;
}

// Some columns of a tensor's rows. The rows repeat, which is how one row serves for all. An absent one has no data.
template <typename Element>
struct Rows {
    Element* data;
    unsigned count, width, stride;

    __device__ Element* address(unsigned row, unsigned column) const {
        return data + size_t(row % count) * stride + column;
    }
};

typedef Rows<Number> Numbers;

__device__ Pack unpack(const float* numbers) { return *reinterpret_cast<const Pack*>(numbers); }
__device__ void pack_into(float* numbers, const Pack& pack) { *reinterpret_cast<Pack*>(numbers) = pack; }

#ifdef BF16
struct alignas(16) Pairs {
    unsigned at[PACK / 2];
};

__device__ Pack unpack(const Number* numbers) {
    Pairs pairs = *reinterpret_cast<const Pairs*>(numbers);
    Pack pack;
    EACH(i) pack.at[i] = __uint_as_float(i % 2 ? pairs.at[i / 2] & 0xffff0000 : pairs.at[i / 2] << 16);
    return pack;
}

// The tests also compile this file for the CPU, and then supply their own.
#ifdef __CUDA_ARCH__
__device__ unsigned rounded_pair(float low, float high) {
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
#endif

__device__ void pack_into(Number* numbers, const Pack& pack) {
    Pairs pairs;
    EACH(i) if (i % 2) pairs.at[i / 2] = rounded_pair(pack.at[i - 1], pack.at[i]);
    *reinterpret_cast<Pairs*>(numbers) = pairs;
}
#endif

// What is absent, or beyond the row's end, reads as `otherwise`.
template <typename Element>
__device__ Pack load(const Rows<Element>& rows, unsigned row, unsigned column, float otherwise = 0) {
    return column < rows.width ? unpack(rows.address(row, column)) : filled(otherwise);
}

__device__ void store(const Numbers& rows, unsigned row, unsigned column, const Pack& pack) {
    if (column < rows.width) pack_into(rows.address(row, column), pack);
}

struct Place {
    unsigned row, column;
};

// For a kernel with one thread for each pack of its result.
__device__ Place place_among(unsigned width) {
    unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, packs = width / PACK;
    return {thread / packs, thread % packs * PACK};
}

// ---- Reductions ----

struct Sum {
    __device__ float operator()(float left, float right) const { return left + right; }
};

struct Largest {
    __device__ float operator()(float left, float right) const { return fmaxf(left, right); }
};

// Over each group of `lanes` neighbouring threads, which is a power of two.
template <typename Combine>
__device__ float over_lanes(float value, int lanes, Combine combine) {
    for (int apart = lanes / 2; apart > 0; apart /= 2) value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, apart));
    return value;
}

template <typename Combine>
__device__ float over_block(float value, Combine combine) {
    __shared__ float by_warp[WARP];
    value = over_lanes(value, WARP, combine);
    if (blockDim.x == WARP) return value;
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (unsigned warp = 1; warp < blockDim.x / WARP; ++warp) value = combine(value, by_warp[warp]);
    // The next reduction writes the same memory.
    __syncthreads();
    return value;
}

// ---- Arithmetic ----

// The values of a node's attribute `gelu`.
enum Gelu { NO_GELU, EXACT_GELU, TANH_GELU };

__device__ float gelu(float x, int kind) {
    if (kind == EXACT_GELU) return 0.5f * x * (1 + erff(x * 0.70710678f));
    // One plus the tanh of a number is twice the sigmoid of twice that number.
    if (kind == TANH_GELU) return __fdividef(x, 1 + __expf(-1.59576912f * (x + 0.044715f * x * x * x)));
    return x;
}

// Layer normalisation of the block's row, or RMS normalisation if it is not centred.
__device__ Pack normalised(Pack x, unsigned width, bool is_centred, float epsilon, const Pack& scale, const Pack& shift) {
    bool is_inside = threadIdx.x * PACK < width;
    if (is_centred) {
        float total = 0;
        EACH(i) total += x.at[i];
        float mean = over_block(is_inside ? total : 0, Sum()) / width;
        EACH(i) x.at[i] -= mean;
    }
    float squares = 0;
    EACH(i) squares += x.at[i] * x.at[i];
    float factor = rsqrtf(over_block(is_inside ? squares : 0, Sum()) / width + epsilon);
    EACH(i) x.at[i] = x.at[i] * factor * scale.at[i] + shift.at[i];
    return x;
}

// The rotary embedding. A head's number turns together with the one that is half a head away.
__device__ Pack rotated(const Numbers& x, const Numbers& cosines, const Numbers& sines, unsigned row, unsigned column) {
    unsigned half = cosines.width;
    bool is_first_half = column / half % 2 == 0;
    Pack own = load(x, row, column), partner = load(x, row, is_first_half ? column + half : column - half);
    Pack cosine = load(cosines, row, column % half), sine = load(sines, row, column % half);
    EACH(i) own.at[i] = own.at[i] * cosine.at[i] + partner.at[i] * (is_first_half ? -sine.at[i] : sine.at[i]);
    return own;
}

// ---- The kernels. `operators.rs` says what each computes. ----

extern "C" __global__ void __launch_bounds__(512) chanter_norm(
    Numbers x, Numbers change, Numbers bias, Numbers gate, Numbers scale, Numbers shift, Numbers second_scale,
    Numbers second_shift, Numbers result, Numbers sum, int is_centred, float epsilon, float second_epsilon, int kind) {
    unsigned row = blockIdx.x, column = threadIdx.x * PACK;
    // All the loads come first, so that their delays overlap.
    Pack value = load(x, row, column), changes = load(change, row, column);
    Pack biases = load(bias, row, column), gates = load(gate, row, column, 1);
    Pack scales = load(scale, row, column, 1), shifts = load(shift, row, column);
    Pack second_scales = load(second_scale, row, column), second_shifts = load(second_shift, row, column);

    EACH(i) value.at[i] += gates.at[i] * (changes.at[i] + biases.at[i]);
    store(sum, row, column, value);
    value = normalised(value, x.width, is_centred, epsilon, scales, shifts);
    if (second_scale.data) value = normalised(value, x.width, true, second_epsilon, second_scales, second_shifts);
    EACH(i) value.at[i] = gelu(value.at[i], kind);
    store(result, row, column, value);
}

extern "C" __global__ void chanter_activation(Numbers x, Numbers bias, Numbers factor, Numbers result, int kind) {
    auto [row, column] = place_among(result.width);
    if (row >= result.count) return;
    Pack value = load(x, row, column), biases = load(bias, row, column), factors = load(factor, row, column, 1);
    EACH(i) value.at[i] = gelu(value.at[i] + biases.at[i], kind) * factors.at[i];
    store(result, row, column, value);
}

extern "C" __global__ void chanter_pick_rows(Numbers x, Rows<long long> indices, Numbers cosines, Numbers sines,
                                             Numbers result) {
    auto [row, column] = place_among(result.width);
    if (row >= result.count) return;
    unsigned picked = indices.data[row];
    store(result, row, column, cosines.data ? rotated(x, cosines, sines, picked, column) : load(x, picked, column));
}

extern "C" __global__ void chanter_join_keys(Numbers queries, Numbers keys, Numbers values, Numbers cosines,
                                             Numbers sines, Numbers prefix_keys, Numbers prefix_values,
                                             Numbers all_queries, Numbers all_keys, Numbers all_values, int branches) {
    auto [row, column] = place_among(keys.width);
    if (row < all_queries.count) {
        unsigned heads = queries.width / keys.width;
        store(all_queries, row, column, rotated(queries, cosines, sines, row / heads, row % heads * keys.width + column));
        return;
    }
    row -= all_queries.count;
    if (row >= all_keys.count) return;
    unsigned own = keys.count / branches, cached = prefix_keys.count / branches, padded = all_keys.count / branches;
    unsigned branch = row / padded, index = row % padded;
    Pack key = filled(0), value = filled(0);
    if (index < own) {
        key = rotated(keys, cosines, sines, branch * own + index, column);
        value = load(values, branch * own + index, column);
    } else if (index < own + cached) {
        key = load(prefix_keys, branch * cached + index - own, column);
        value = load(prefix_values, branch * cached + index - own, column);
    }
    store(all_keys, row, column, key);
    store(all_values, row, column, value);
}

extern "C" __global__ void chanter_shares(Rows<float> scores, Rows<long long> key_counts, Numbers result, int queries) {
    // A row may be wider than its block.
    unsigned row = blockIdx.x, first = threadIdx.x * PACK, step = blockDim.x * PACK;
    unsigned keys = min((unsigned)key_counts.data[row / queries], scores.width);
    float largest = LOWEST, total = 0;
    for (unsigned column = first; column < keys; column += step) {
        Pack value = load(scores, row, column);
        EACH(i) if (column + i < keys) largest = fmaxf(largest, value.at[i]);
    }
    largest = over_block(largest, Largest());
    for (unsigned column = first; column < keys; column += step) {
        Pack value = load(scores, row, column);
        EACH(i) if (column + i < keys) total += __expf(value.at[i] - largest);
    }
    float factor = 1 / over_block(total, Sum());
    for (unsigned column = first; column < result.width; column += step) {
        Pack value = load(scores, row, column);
        EACH(i) value.at[i] = column + i < keys ? __expf(value.at[i] - largest) * factor : 0;
        store(result, row, column, value);
    }
}

extern "C" __global__ void chanter_window_attention(Numbers queries, Numbers keys, Numbers values, Numbers result,
                                                    int tokens, int head_width, float scale) {
    unsigned row = blockIdx.x, column = threadIdx.x * PACK;
    Pack query = load(queries, row, column), mixed = filled(0);
    float largest = LOWEST, total = 0;
    for (unsigned earlier = row - row % tokens; earlier <= row; ++earlier) {
        Pack key = load(keys, earlier, column), value = load(values, earlier, column);
        float product = 0;
        EACH(i) product += query.at[i] * key.at[i];
        float score = scale * over_lanes(product, head_width / PACK, Sum());
        // The sums so far are relative to the largest score so far.
        float next = fmaxf(largest, score), kept = __expf(largest - next), share = __expf(score - next);
        EACH(i) mixed.at[i] = mixed.at[i] * kept + value.at[i] * share;
        total = total * kept + share;
        largest = next;
    }
    EACH(i) mixed.at[i] /= total;
    store(result, row, column, mixed);
}
