// Statements of random cooperative kernels, in generator.cpp's notation. Every thread of a block runs them.
#pragma once

#include <array>
#include <string_view>

namespace gridfit::test {

/// Their conditions are equal in a block, and may differ between blocks.
inline constexpr auto kUniformControlPatterns = std::to_array<std::string_view>({
    "if (@Q) { @K}",
    "if (@Q) { @K} else { @K}",
    "if ((@Q) && (@Q)) return;",
    "for (int j = 0; j < k; ++j) { u += j; @K}",
    "for (int j = blockIdx.x % 3; j < 3; ++j) { @K}",
    "for (int j = 0; j < b[blockIdx.x % n] % 3; ++j) { @T if (@Q) break; v += j; }",
    "if (__syncthreads_or(@C)) { @K}",
});

/// Each leaves shared memory free for the next.
inline constexpr auto kCooperativePatterns = std::to_array<std::string_view>({
    "floats[t] = @F; __syncthreads(); f += floats[@U % size]; __syncthreads();",
    "words[t] = @U; __syncthreads(); u += words[(t + 1) % size] + words[t]; __syncthreads();",
    "bytes[t] = @U; __syncthreads(); v += bytes[size - 1 - t]; __syncthreads();",
    "doubles[t] = clamp(@D); __syncthreads(); e = doubles[t / 2]; __syncthreads();",
    R"(tile[t] = a[(t + k) % n]; __syncthreads();
       for (int m = 0; m < 8; ++m) g += tile[m] * f; __syncthreads();)",
    R"(tile[t] = a[(y * w + threadIdx.x) % n]; floats[t] = a[(threadIdx.y * w + x) % n]; __syncthreads();
       for (int m = 0; m < blockDim.y; ++m)
         g += tile[t - threadIdx.x + m] * floats[m * blockDim.x + threadIdx.x];
       __syncthreads();)",
    R"(floats[t] = @F; __syncthreads();
       { float4 own = ((float4*)floats)[t / 4]; g = own.x - own.w; } __syncthreads();)",
    R"(floats[t] = @F; __syncthreads();
       for (int m = size / 2; m > 0; m /= 2) { if (t < m) floats[t] += floats[t + m]; __syncthreads(); }
       g = floats[0]; __syncthreads();)",
    R"(words[t] = v; __syncthreads();
       for (int m = 1; m < size; m *= 2) {
         unsigned left = t >= m ? words[t - m] : 0; __syncthreads(); words[t] += left; __syncthreads(); }
       v = words[t];)",
    R"({ float *from = floats, *to = tile; from[t] = f; __syncthreads();
       for (int m = 0; m < k; ++m) { to[t] = from[t] - from[t ^ 1]; __syncthreads();
       float* other = from; from = to; to = other; }
       f = from[t]; })",
    R"(if (t < 16) counts[t] = 0; __syncthreads();
       if (@C) atomicAdd(counts + (@U & 15), @U); __syncthreads();
       if (t < 16) atomicAdd(sums + t, counts[t]); __syncthreads();)",
    "if (t == 0) counts[3] = @U; __syncthreads(); u ^= counts[3]; __syncthreads();",
    R"(if (inside) out[2 * n + i] = @F; __syncthreads();
       if (inside) g += out[2 * n + i - (threadIdx.x > 0)]; __syncthreads();)",
    "floats[t] = @F; __syncwarp(); f = floats[t ^ 5]; __syncthreads();",
    R"(floats[t] = @F; __syncthreads();
       if (t < 16) { volatile float* own = floats + t; *own += own[16]; *own += own[8]; if (t < 4) *own -= own[4]; }
       __syncthreads(); g = floats[0]; __syncthreads();)",
    R"({ volatile unsigned* own = words + t; *own = @U; for (int m = 1; m < 32; m *= 2) if (t % 32 >= m) *own += own[-m]; u = *own; })",
    "u += __syncthreads_count(@C);",
    "v += __syncthreads_and(@C);",
    "for (int m = 16; m > 0; m /= 2) f += __shfl_xor_sync(~0u, f, m);",
    "u = __shfl_sync(~0u, @U, @U, 8) + __shfl_up_sync(~0u, v, 3) - __shfl_down_sync(~0u, u, 1, 16);",
    "if (t < 32) g = __shfl_down_sync(~0u, @F, 2);",
    "if (t % 32 < 16) v ^= __shfl_xor_sync(0xffff, @U, 4);",
    "v += __ballot_sync(~0u, @C) + __any_sync(~0u, @C) + __match_any_sync(~0u, @U & 3);",
    "u += __reduce_max_sync(~0u, @U) + __reduce_add_sync(~0u, v);",
    R"({ unsigned lane, below; asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(lane), "=r"(below)); u += lane; v ^= below; })",
    "if (@C) f = @F; else u = @U;",
    "for (int m = t; m < w; m += size) g += a[y * w + m];",
    "{ float own[4] = {f, g, 1, 2}; own[@U & 3] += 1; f = own[@U & 3]; }",
});

}  // namespace gridfit::test
