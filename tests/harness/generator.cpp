#include "harness/generator.hpp"

#include <random>
#include <vector>

#include "harness/compile.hpp"
#include "harness/cooperative_patterns.hpp"
#include "support/format.hpp"

namespace gridfit::test {
namespace {

constexpr std::string_view kPrelude = R"(
__constant__ float table[8] = {1.5f, -2, 0.25f, 3, 7, -0.5f, 9, 11};
struct Pair { float f; unsigned char c; short s; };
__device__ __noinline__ Pair twist(Pair p, unsigned u) {
  for (unsigned j = 0; j < u % 3; ++j) p.f = p.f * 0.5f - p.c;
  return {p.f, (unsigned char)(p.c + u), (short)(p.s - u)};
}
__device__ __noinline__ void bump(float* cell, float f) { if (f > 0) *cell += f; }
__device__ __noinline__ void leave(unsigned u) { if (u % 11 == 0) asm volatile("exit;"); }
template <class T> struct Field { size_t width, height; T* values; };
// Every double passes through one of these, which drop NaNs and keep products far from overflow.
__device__ double widen(float f) { return fminf(fmaxf(f, -1e3f), 1e3f); }
__device__ double clamp(double e) { return fmin(fmax(e, -1e6), 1e6); }
)";

/// In a pattern, a capital after '@' is replaced by a random expression or statement of that kind.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  std::string generate_kernel(int number) {
    const size_t rank = 1 + random_() % 3;
    const bool is_linear = rank > 1 && random_() % 3 == 0;
    const bool has_structs = random_() % 3 == 0;
    const std::string_view qualifier = pick({"", "", "__restrict__"});
    const std::string parameters =
        has_structs ? "Field<const float> input, const unsigned* b, Field<float> output"
                    : format_text("const float* {} a, const unsigned* b, float* out", qualifier);
    const std::string sizes = has_structs
                                  ? "const float* a = input.values;\nfloat* out = output.values;\nconst "
                                    "size_t width = input.width, height = output.height;\n"
                                  : format_text("const {} width = w, height = h;\n", pick_index_type());
    return format_text(
        "extern \"C\" __global__ void random{}{}{}_{}d({}, unsigned* sums, int w, int h, int d, int k) "
        "{{\n{}{}\n}}\n",
        number, has_structs ? kStructMarker : "", is_linear ? kLinearMarker : "", rank, parameters, sizes,
        wrap_in_positions(generate_body(), rank, is_linear));
  }

  /// Threads outside the problem repeat its last position and store nothing, or return if they need no
  /// shuffle.
  std::string generate_cooperative_kernel(int number) {
    const size_t rank = 1 + random_() % 2;
    const bool returns_early = random_() % 6 == 0;
    std::string body =
        format_text(R"(const int width = w, height = h, n = w * h * d;
const int t = threadIdx.y * blockDim.x + threadIdx.x, size = blockDim.x * blockDim.y;
const int column = blockIdx.x * blockDim.x + threadIdx.x, row = {};
const int x = min(column, w - 1), y = min(row, h - 1), z = 0, i = y * w + x;
const bool inside = column < w && row < h;
const double* c = (const double*)(b + 4 * n + 4);
const auto at = [&](int x, int y) {{ return x + y * width; }};
unsigned u = x + 3 * y, v = b[i];
float f = a[i], g = k;
double e = 0;
__shared__ __align__(16) float floats[128], tile[128];
__shared__ unsigned counts[16];
__shared__ unsigned char bytes[128];
__shared__ double doubles[128];
{}
)",
                    rank == 2 ? "blockIdx.y * blockDim.y + threadIdx.y" : "0",
                    pick({"extern __shared__ unsigned words[];", "__shared__ unsigned words[128];"}));
    body += expand_pattern("@K", 2) + expand_pattern("@K", 1);
    if (returns_early)
      body += "floats[t] = g;\nif (!inside) return;\n__syncthreads();\nf += floats[size - 1 - t];\n";
    body += "if (inside) { out[i] = f + g + e; out[n + i] = __uint_as_float(u ^ v); }";
    return format_text(
        "extern \"C\" __global__ void random{}{}_{}d(const float* a, const unsigned* b, float* out, "
        "unsigned* sums, int w, int h, int d, int k) {{\n__syncthreads();\n{}\n}}\n",
        number, kCooperativeMarker, rank, body);
  }

 private:
  std::string_view pick_cooperative_pattern(bool is_leaf) {
    if (!is_leaf && random_() % 2 == 0)
      return kUniformControlPatterns.at(random_() % kUniformControlPatterns.size());
    return kCooperativePatterns.at(random_() % kCooperativePatterns.size());
  }

  std::string_view pick_index_type() { return pick({"int", "int", "unsigned", "size_t", "long long"}); }

  /// Defines x, y and z, and runs `body` once for each position inside w, h and d.
  std::string wrap_in_positions(const std::string& body, size_t rank, bool is_linear) {
    const std::string_view type = pick_index_type();
    const auto get_position = [&](char axis) {
      return format_text("({0})blockIdx.{1} * blockDim.{1} + threadIdx.{1}", type, axis);
    };
    if (rank > 1 && !is_linear) {
      return format_text("const {} x = {}, y = {}, z = {};\nif (x >= w || y >= h{}) return;\n{}", type,
                         get_position('x'), get_position('y'), rank == 3 ? get_position('z') : "0",
                         rank == 3 ? " || z >= d" : "", body);
    }
    const std::string_view count = is_linear ? "width * height * d" : "w";
    const std::string_view coordinates =
        !is_linear
            ? "x = index, y = 0, z = 0"
            : (rank == 2 ? "x = index % width, y = index / width, z = 0"
                         : "x = index % width, y = index / width % height, z = index / (width * height)");
    const std::string inner = format_text("const {} {};\n{}", pick_index_type(), coordinates, body);
    if (random_() % 3 == 0) {
      return format_text("for ({} index = {}; index < {}; index += gridDim.x * blockDim.x) {{\n{}}}", type,
                         get_position('x'), count, inner);
    }
    return format_text("const {} index = {};\nif (index >= {}) return;\n{}", type, get_position('x'), count,
                       inner);
  }

  /// A thread writes only element `i` of each part of `out`, and `sums` only through atomics.
  std::string generate_body() {
    std::string body = "const int n = w * h * d;\nconst double* c = (const double*)(b + 4 * n + 4);\n";
    body += format_text("const auto at = [&]({0} x, {0} y) {{ return x + (y + z * height) * width; }};\n",
                        pick_index_type());
    body += format_text("const {} i = ", pick_index_type());
    body += pick({"(z * h + y) * w + x", "at(x, y)", "at(x, y)", "(z * w + x) * h + y"});
    body +=
        ";\nunsigned u = x + 3 * y, v = b[i];\nfloat f = a[i], g = k;\ndouble e = 0;\nunsigned long long q = "
        "v;\n";
    body += expand_pattern("@B", 2);
    body += expand_pattern("@S", 1);
    body += expand_pattern("@B", 1);
    body += pick({"out[i] = f + g; out[n + i] = __uint_as_float(u ^ v ^ q ^ q >> 32);",
                  "out[i] = f * g - (u ^ v); ((unsigned char*)(out + 3 * n))[i] = u + q;"});
    return body + std::string(pick({"\n((double*)(out + 6 * n))[i] = e;",
                                    "\nif (e != 0) ((double*)(out + 6 * n))[i] += e;"}));
  }

  std::string_view pick(std::initializer_list<std::string_view> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::string_view pick_pattern(char kind, bool is_leaf) {
    switch (kind) {
      case 'U':
        if (is_leaf)
          return pick({"u", "v", "u", "v", "(unsigned)x", "(unsigned)y", "(unsigned)k", "(unsigned)w", "7u",
                       "(unsigned)i", "b[i]"});
        return pick({"(@U + @U)",
                     "(@U - @U)",
                     "(@U * @U)",
                     "(@U ^ @U)",
                     "(@U & 12)",
                     "(@U | 1)",
                     "(@U >> 2)",
                     "(@U << 3)",
                     "(@U & ~3u)",
                     "(unsigned)((int)@U >> 1)",
                     "(@U / 3)",
                     "(@U % (k + 1))",
                     "(@U / w)",
                     "(unsigned)(x / 12 % 7)",
                     "(unsigned)(i / (k + 4) % 4)",
                     "(unsigned)((int)@U / 28)",
                     "(unsigned)((int)@U / (k + 2))",
                     "(unsigned)((int)@U % w)",
                     "(unsigned)(((size_t)@U << 20) / w)",
                     "min(@U, @U)",
                     "(unsigned)max((int)@U, -5)",
                     "(unsigned)(short)@U",
                     "(unsigned)(unsigned char)@U",
                     "(unsigned)(signed char)@U",
                     "(@C ? @U : @U)",
                     "b[@I]",
                     "(unsigned)((const unsigned char*)b)[@I]",
                     "(unsigned)((const short*)b)[@I]",
                     "__umulhi(@U, @U)",
                     "(threadIdx.x + @U)",
                     "(blockIdx.x * 5 + gridDim.y + @U)",
                     "(unsigned)(((long long)(int)@U * (int)@U) >> 20)",
                     "__popc(@U) * 1u"});
      case 'I':
        return pick({"i", "min(n - 1, (int)i + 1)", "max(0, (int)i - 2)", "(@U % n)", "y", "x", "(n - 1 - i)",
                     "(y * w + (x + 1) % w)", "(i / 2)", "(i + w < n ? i + w : i)",
                     "at(x, y > 0 ? y - 1 : y)", "at(min((int)x + 1, w - 1), min((int)y + 2, h - 1))",
                     "at(w - 1 - x, y)", "(size_t)@U * 3 % n"});
      case 'D':
        if (is_leaf) return pick({"e", "c[i]", "c[@I]", "widen(f)", "0.3", "(double)(int)x"});
        return pick({"(@D + @D)", "(@D * @D)", "(@D * @D - @D * @D)", "(@D / (1 + fabs(@D)))",
                     "sqrt(fabs(@D))", "(@C ? @D : @D)", "widen(@F)", "c[@I]"});
      case 'F':
        if (is_leaf) return pick({"f", "g", "f", "g", "a[i]", "0.75f", "a[@I]", "table[2]"});
        return pick({"(@F + @F)", "(@F * @F)", "(@F * @F - @F * @F)", "(@F - @F * @F)",
                     "(@F / (1 + fabsf(@F)))", "fminf(@F, @F)", "(float)(@U & 255)", "(@C ? @F : @F)",
                     "table[@U & 7]", "sqrtf(fabsf(@F))", "(float)(@D * @D + 1e-3)", "__expf(-fabsf(@F))",
                     "a[@I]"});
      case 'C':
        if (is_leaf)
          return pick({"x < 3", "x + 1 < w", "y > 0", "(v & 1)", "k > 2", "f < g", "x % 4 == 1", "x <= y",
                       "(x + y) % 2"});
        return pick({"(@C && @C)", "(@C || @C)", "!(@C)", "@U < @U", "(int)@U <= (int)@U", "@F > @F",
                     "@U % 5 == 0", "@U == @U"});
      case 'B': return pick({"@S", "@S@S", "@S@S@S"});
      case 'Q':
        return pick({"k > 2", "blockIdx.x % 2", "blockIdx.x + 1 < gridDim.x", "blockIdx.y > 0",
                     "b[(blockIdx.x + blockIdx.y) % n] & 4"});
      case 'K': return pick({"@T", "@T@T", "@T@T@T"});
      case 'T': return pick_cooperative_pattern(is_leaf);
      default: break;
    }
    if (is_leaf || random_() % 3 == 0) {
      return pick(
          {"u = @U;\n",
           "v += @U;\n",
           "f = @F;\n",
           "g += @F * @F;\n",
           "out[2 * n + i] += @F;\n",
           "out[2 * n + i] = @F;\n",
           "atomicAdd(sums + (@U & 15), @U);\n",
           "atomicMax(sums + 16, @U);\n",
           "((short*)(out + 4 * n))[i] = @U;\n",
           "q = ((unsigned __int128)q * 0x9E3779B97F4A7C15ull + ((unsigned __int128)@U << 50) + q) >> 40;\n",
           "asm(\"add.cc.u32 %0, %0, %2; addc.u32 %1, %1, %2;\" : \"+r\"(u), \"+r\"(v) : \"r\"(@U));\n",
           "{ Pair p = twist({f, (unsigned char)u, (short)v}, @U); f = p.f; u += p.c + p.s; }\n",
           "bump(out + 2 * n + i, @F);\n",
           "{ float own[4] = {f, g, 1, 2}; own[@U & 3] += 1; f = own[@U & 3]; }\n",
           "{ int own[4] = {k, w, h, 2}; if (@C) own[(y + k) & 3] += d; v += own[@U & 3]; }\n",
           "if (x > 0) f += a[i - 1];\n",
           "e = clamp(@D);\n",
           "e = clamp(e + @D * @D);\n",
           "if (y > 0 && x + 1 < w) e = (c[at(x,y-1)] + c[at(x,y)] + c[at(x+1,y-1)] + c[at(x+1,y)]) / 4;\n",
           "if (x > 0 && y > 0 && y + 1 < h) g += a[at(x - 1, y)] + a[at(x, y - 1)] - a[at(x, y + 1)];\n",
           "q += ((long long)(int)@U << 32) + (long long)y * width >> 32;\n"});
    }
    return pick(
        {"if (@C) {\n@B}\n", "if (@C) {\n@B} else {\n@B}\n", "if ((@C) && (@C)) return;\n",
         "if (@C) leave(@U);\n",
         "for (int j = 0; j < k; ++j) {\nf += a[(y * w + j) % n] * a[min(j + (int)x, n - 1)];\n@B}\n",
         "for (int j = x; j < (int)x + k && j < 2 * w + 8; ++j) u = 3 * u + j;\n",
         "for (int j = 0; j < w; ++j) g += a[y * w + j] * a[j];\n",
         "for (int j = 0; j < h; ++j) out[2 * n + i] += a[j * w + x] * a[j];\n",
         "for (unsigned j = 0, end = @U % 6; j < end; ++j) {\nu += j;\n@B}\n",
         "for (int j = x % 3; j <= k; j += 2) {\nif (@C) break;\nif (@C) continue;\nv += j;\n@B}\n",
         "for (int j = k; j > 0; --j) for (int m = 0; m < 3; ++m) {\nif (@C) { j = 0; break; }\n@S}\n",
         "switch (@U % 5) {\ncase 0: @S case 1: @S break;\ncase 3: @S break;\ndefault: @S}\n"});
  }

  std::string expand_pattern(std::string_view text, int depth) {
    std::string result;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] != '@') {
        result += text[i];
        continue;
      }
      const char kind = text[++i];
      // Expressions get a depth of their own inside each statement.
      const bool starts_expression = !std::string_view("BSKT").contains(kind) && text.contains(';');
      const int remaining_depth = starts_expression ? static_cast<int>(random_() % 3) : depth;
      result += expand_pattern(pick_pattern(kind, remaining_depth <= 0),
                               kind == 'B' || kind == 'K' ? remaining_depth : remaining_depth - 1);
    }
    return result;
  }

  std::mt19937_64 random_;
};

}  // namespace

std::string generate_kernels(uint64_t seed, int count, bool is_cooperative) {
  Generator generator(seed);
  std::string source(kPrelude);
  for (int number = 0; number < count; ++number)
    source +=
        is_cooperative ? generator.generate_cooperative_kernel(number) : generator.generate_kernel(number);
  return source;
}

std::string generate_ptx(uint64_t seed, int count, bool is_cooperative) {
  std::vector<std::string> flags;
  if (seed % 3 == 2) flags.emplace_back("-use_fast_math");
  return compile_to_ptx(generate_kernels(seed, count, is_cooperative), flags);
}

}  // namespace gridfit::test
