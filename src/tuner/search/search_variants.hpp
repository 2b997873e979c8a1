#pragma once

#include "helper_client/remote_kernel.hpp"
#include "tuner/search/search_context.hpp"
#include "tuner/verify/verifier.hpp"

namespace gridfit::tuner {

struct VariantSearchInput {
  const helper::RemoteKernel& kernel;
  Verifier& verifier;
  Observation observed;  ///< its `distinct` and `padded` are confirmed
  bool can_rewrite = false;
  bool has_test_data = false;
  bool has_write_conflict = false;  ///< threads of the tuned launch store to the same address
  uint64_t max_stack_bytes = 0;
};

/// Searches rewritten code and plain launch configurations. Every variant in the result is verified.
SearchResult search_variants(const SearchContext& context, const VariantSearchInput& input);

}  // namespace gridfit::tuner
