// Random pairs of a kernel and a variant, each with launches that the variant's preconditions accept.
#pragma once

#include <random>

#include "compiler/analysis/kernel_analysis.hpp"
#include "tuner/search/search_space.hpp"

namespace gridfit::test {

/// The arguments that every test kernel takes: four buffers, three sizes and a small number.
/// With n = w * h * d, `a` has n floats, `b` has 4n + 4 words and then n finite doubles,
/// `out` has 8n floats and `sums` has 32 words.
struct Problem {
  Shape shape;
  uint64_t shared_bytes = 0;
  std::array<int, 4> scalars{};        ///< w, h, d, k
  std::array<std::string, 4> buffers;  ///< a, b, out, sums
  uint64_t misalignment = 0;           ///< `a` starts this many bytes into its allocation

  bool has_struct_parameters = false;  ///< see kStructMarker
  std::array<std::array<uint64_t, 3>, 2> struct_storage{};

  /// For buffers that are allocated at `addresses`. The result points into `addresses` and into this object.
  std::vector<void*> make_arguments(std::array<uint64_t, 4>& addresses);
};

struct Pair {
  tuner::Candidate plan;
  std::string ptx;
  LaunchGeometry geometry;
  std::vector<Problem> problems;  ///< the first is the one that the variant was made for
};

/// Draws from the candidates that the search can reach.
/// Empty if the compiler refuses the variant.
std::optional<Pair> generate_pair(const compiler::Analysis& analysis, std::mt19937_64& random);

std::string describe(const Pair& pair, const Problem& problem);

}  // namespace gridfit::test
