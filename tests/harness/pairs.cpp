#include "harness/pairs.hpp"

#include <algorithm>
#include <bit>

#include "compiler/analysis/delinearization.hpp"
#include "compiler/analysis/grid_stride.hpp"
#include "compiler/pipeline.hpp"
#include "hardware/gpus.hpp"
#include "harness/generator.hpp"
#include "tuner/replay/observation.hpp"

namespace gridfit::test {
namespace {

using Random = std::mt19937_64;

template <class Item>
Item pick(Random& random, const std::vector<Item>& items) {
  return items.at(random() % items.size());
}

/// What a kernel's name says about its launches: "blur_2d" has two sizes.
struct KernelConventions {
  explicit KernelConventions(const std::string& name)
      : rank(static_cast<size_t>(name.at(name.size() - 2) - '0')),
        launch_rank(name.contains(kLinearMarker) ? 1 : rank),
        has_struct_parameters(name.contains(kStructMarker)),
        requires_block_of_64(name.contains("by64")),
        is_cooperative(name.contains(kCooperativeMarker)) {}

  size_t rank;
  size_t launch_rank;
  bool has_struct_parameters;
  bool requires_block_of_64;
  bool is_cooperative;
};

Extent pick_original_block(Random& random, const KernelConventions& kernel) {
  if (kernel.requires_block_of_64) return {64, 1, 1};
  if (kernel.is_cooperative) {
    return kernel.rank == 1 ? pick<Extent>(random, {{32, 1, 1}, {64, 1, 1}, {128, 1, 1}})
                            : pick<Extent>(random, {{8, 4, 1}, {8, 8, 1}, {16, 8, 1}, {32, 2, 1}});
  }
  if (kernel.launch_rank == 1)
    return pick<Extent>(random, {{32, 1, 1}, {64, 1, 1}, {256, 1, 1}, {24, 1, 1}, {1, 1, 1}});
  Extent block = pick<Extent>(random, {{16, 4, 1}, {8, 8, 1}, {32, 1, 1}, {5, 3, 1}, {4, 2, 1}});
  if (kernel.launch_rank == 3) block[2] = 1 + random() % 2;
  return block;
}

/// Odd sizes test the boundaries, and multiples of four the vector paths.
int pick_size(Random& random, size_t rank, size_t axis) {
  if (rank == 1) return pick<int>(random, {1, 2, 31, 33, 97, 257, 509, 64, 128, 256, 512, 132, 400});
  if (axis == 0 && rank == 2 && random() % 8 == 0)
    return pick<int>(random, {101, 132});  // wide enough to interleave
  if (axis == 0) return pick<int>(random, {1, 3, 7, 17, 33, 4, 8, 16, 32, 48, 20, 64});
  return rank == 2 ? pick<int>(random, {1, 2, 5, 13, 4, 8, 12, 16}) : pick<int>(random, {1, 2, 3, 4, 5, 8});
}

std::array<int, 4> pick_scalars(Random& random, size_t rank) {
  std::array<int, 4> scalars{1, 1, 1, pick<int>(random, {0, 1, 3, 4, 6, 8})};
  for (size_t axis = 0; axis < rank; ++axis) scalars.at(axis) = pick_size(random, rank, axis);
  return scalars;
}

template <class Element>
std::string generate_elements(Random& random, size_t count) {
  std::vector<Element> elements(count);
  for (Element& element : elements) {
    if constexpr (std::is_floating_point_v<Element>) {
      element = std::uniform_real_distribution<Element>(-2, 2)(random);
    } else {
      element = static_cast<Element>(random());
    }
  }
  return {reinterpret_cast<const char*>(elements.data()), count * sizeof(Element)};
}

Problem make_problem(Random& random, const KernelConventions& kernel, const Extent& block,
                     std::array<int, 4> scalars) {
  const Extent sizes{static_cast<uint64_t>(scalars[0]), static_cast<uint64_t>(scalars[1]),
                     static_cast<uint64_t>(scalars[2])};
  const uint64_t count = get_volume(sizes);
  Problem problem{.shape = cover(kernel.launch_rank == 1 ? Extent{count, 1, 1} : sizes, block),
                  .shared_bytes = kernel.is_cooperative ? 4 * get_volume(block) : 0,
                  .scalars = scalars,
                  .misalignment = random() % 8 == 0 ? 4U : 0U,
                  .has_struct_parameters = kernel.has_struct_parameters};
  if (kernel.launch_rank == 1 && random() % 3 == 0) problem.shape.grid[0] = 1 + random() % 3;
  problem.buffers[0] = std::string(problem.misalignment, '\0') + generate_elements<float>(random, count);
  problem.buffers[1] = generate_elements<uint32_t>(random, 4 * count + 4);
  problem.buffers[1] += generate_elements<double>(random, count);
  // Two floats between -2 and 2 are also a finite double.
  problem.buffers[2] = generate_elements<float>(random, 8 * count);
  problem.buffers[3] = generate_elements<uint32_t>(random, 32);
  return problem;
}

/// Calls `use` with the problem as the runtime would see it.
template <class Use>
auto with_request(Problem& problem, Use use) {
  std::array<uint64_t, 4> addresses{1ULL << 40, 2ULL << 40, 3ULL << 40, 4ULL << 40};
  tuner::LaunchRequest request{.shape = problem.shape,
                               .shared_bytes = problem.shared_bytes,
                               .arguments = problem.make_arguments(addresses)};
  request.memory.find = [&](uint64_t address) {
    return AddressRange{address >> 40 << 40, problem.buffers.at((address >> 40) - 1).size()};
  };
  return use(request);
}

tuner::SearchSpace make_search_space(const compiler::Analysis& analysis, const Observation& observation,
                                     unsigned sm_count) {
  const bool may_regrid = analysis.freedom == TransformLevel::stride && observation.distinct;
  const uint64_t iteration_count =
      may_regrid ? compiler::compute_stride_limits(analysis.kernel, observation.scalars).max_iterations : 0;
  Preconditions exact = observation;
  exact.max_grid[0] = std::max(exact.max_grid[0], iteration_count / exact.block[0]);
  return {{observation.max_grid, observation.block},
          sm_count,
          true,
          analysis.freedom >= TransformLevel::regroup,
          analysis.has_loop,
          analysis.contiguous_bytes,
          iteration_count,
          compiler::infer_delinearization(analysis.kernel, exact),
          analysis.freedom == TransformLevel::merge};
}

/// A seed, after up to three steps of hill climbing, in any tier.
VariantConfig pick_config(Random& random, const tuner::SearchSpace& space) {
  VariantConfig config = pick(random, space.list_seeds());
  for (uint64_t step_count = random() % 4; step_count > 0; --step_count)
    config = pick(random, space.list_neighbors(config));
  const Tier tier = pick<Tier>(random, {Tier::exact, Tier::aligned, Tier::general});
  return tier == Tier::exact ? config : pick(random, space.list_fallbacks({config}, tier));
}

/// A block of the search that can be launched however many registers ptxas uses.
Extent pick_block(Random& random, const tuner::SearchSpace& space, const VariantConfig& config) {
  std::vector<Extent> blocks = space.list_blocks(config);
  for (const Extent& block : space.list_nearby_blocks({config, pick(random, blocks)}))
    blocks.push_back(block);
  if (space.is_cooperative) return blocks[0];
  const uint64_t register_count = config.max_registers != 0 ? config.max_registers : kMaxRegisters;
  std::erase_if(blocks, [&](const Extent& block) {
    return !is_legal({kUnitExtent, block}) || get_volume(block) * register_count > kRegistersPerSm;
  });
  return pick(random, blocks);
}

}  // namespace

std::vector<void*> Problem::make_arguments(std::array<uint64_t, 4>& addresses) {
  addresses[0] += misalignment;
  std::vector<void*> pointers;
  pointers.reserve(addresses.size() + scalars.size());
  for (uint64_t& address : addresses) pointers.push_back(&address);
  for (int& scalar : scalars) pointers.push_back(&scalar);
  for (size_t i = 0; has_struct_parameters && i < struct_storage.size(); ++i) {
    struct_storage[i] = {static_cast<uint64_t>(scalars[0]), static_cast<uint64_t>(scalars[1]),
                         addresses[2 * i]};
    pointers[2 * i] = struct_storage[i].data();
  }
  return pointers;
}

std::optional<Pair> generate_pair(const compiler::Analysis& analysis, Random& random) {
  const KernelConventions kernel(analysis.kernel.name);
  const Extent block = pick_original_block(random, kernel);
  Pair pair{.problems = {make_problem(random, kernel, block, pick_scalars(random, kernel.rank))}};
  Observation observation = with_request(pair.problems[0], [&](const tuner::LaunchRequest& request) {
    return tuner::observe_launch(analysis, request);
  });
  if (random() % 4 == 0) observation.distinct = false;

  // With one SM, these small problems get the blocks that large ones get on a real GPU.
  const tuner::SearchSpace space = make_search_space(analysis, observation, pick<unsigned>(random, {1, 132}));
  VariantConfig& config = pair.plan.config = pick_config(random, space);
  TierLimits limits{4, analysis.kernel.reads_block, space.stride_iterations != 0};
  for (unsigned axis = 0; axis < kAxisCount; ++axis)
    limits.vector_elements = std::max(limits.vector_elements, space.get_vector_length(axis));
  const Preconditions preconditions = derive_preconditions(config.tier, observation, limits);
  if (config.stride_blocks != 0 &&
      config.stride_blocks * block[0] >
          compiler::compute_stride_limits(analysis.kernel, preconditions.scalars).max_threads)
    config.stride_blocks = 0;
  pair.plan.block = pick_block(random, space, config);

  for (int attempt = 0; attempt < 40 && pair.problems.size() < 3; ++attempt) {
    Problem other = make_problem(
        random, kernel, block, attempt == 39 ? pair.problems[0].scalars : pick_scalars(random, kernel.rank));
    const bool is_match = with_request(other, [&](const tuner::LaunchRequest& request) {
      return preconditions.matches_launch(other.shape, other.shared_bytes, request.arguments.data(),
                                          request.memory.find);
    });
    if (is_match) pair.problems.push_back(std::move(other));
  }
  try {
    const compiler::CompiledVariant variant = compiler::compile_variant(
        analysis.kernel, preconditions, config, CompileMode::optimized, kNoDeadline, {.verify = true});
    pair.ptx = variant.ptx;
    pair.geometry = pair.plan.get_geometry(variant.shared_bytes);
  } catch (const Unsupported&) {
    return std::nullopt;
  }
  return pair;
}

std::string describe(const Pair& pair, const Problem& problem) {
  return format_text("{} in tier {}, made for w, h, d, k = {}, on {} with {}", tuner::describe(pair.plan),
                     static_cast<int>(pair.plan.config.tier), join(pair.problems[0].scalars, ", "),
                     format_launch_config(problem.shape), join(problem.scalars, ", "));
}

}  // namespace gridfit::test
