#pragma once

#include "sweep/search/bayesian_search.hpp"
#include "sweep/spec/specification.hpp"

namespace gridfit::sweep {

/// Compiles on all cores while the GPU measures. `worker` is the command line of a worker
/// process for the same `specification`.
Result run_sweep(const Specification& specification, const Space& space, const Budget& budget,
                 const std::vector<std::string>& worker);

}  // namespace gridfit::sweep
