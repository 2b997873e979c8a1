#pragma once

#include <span>

#include "helper_client/connection.hpp"
#include "support/clock.hpp"
#include "variant/kernel_summary.hpp"
#include "variant/probe_table.hpp"
#include "variant/variant_config.hpp"

namespace gridfit::helper {

struct KernelLocation {
  std::string image_hash;
  std::span<const std::string_view> image_files;
  std::string symbol;
  unsigned virtual_architecture = 0;
  unsigned architecture = 0;
  bool forces_jit = false;
};

struct MachineCode {
  std::string cubin;
  uint64_t shared_bytes = 0;  ///< the dynamic shared memory that it must be launched with
};

/// A kernel whose PTX is in the helper process. Safe to use from any thread. Calls that have
/// a deadline throw TimeoutError at it.
class RemoteKernel {
 public:
  RemoteKernel() = default;
  /// Finds and analyzes the kernel's PTX.
  RemoteKernel(std::string socket_name, const KernelLocation& location);

  /// For a `fixed` kernel: only its effects on memory. Throws Unsupported if they cannot be followed.
  KernelSummary analyze_effects() const;
  ProbeSummary summarize_for_probe(const Preconditions& preconditions) const;
  GridStrideLimits get_stride_limits(const std::vector<ScalarRule>& scalars) const;
  Delinearization infer_delinearization(const Preconditions& preconditions) const;

  /// Runs the rounding guard, which must pass before anything but a probe is compiled. Throws Unsupported.
  void make_contraction_explicit(const std::function<std::string(const std::string&)>& jit_compile,
                                 Deadline deadline) const;
  /// The cubin is empty if `is_new_ptx` returns false for the hash of the variant's PTX.
  MachineCode compile(const Preconditions& preconditions, const VariantConfig& config, CompileMode mode,
                      Deadline deadline,
                      const std::function<bool(const std::string&)>& is_new_ptx = {}) const;

  KernelSummary summary;  ///< `fixed`, with a reason, if there is no usable PTX
  AccessProfile profile;
  std::vector<std::string> used_variables;  ///< including the tables that a variant copies
  bool has_ptx = false;
  bool is_jit_compiled = false;

 private:
  Json send(const char* action, Json request, const QueryHandler& handle_query = {}) const;

  std::string socket_name_;
  std::string id_;
};

}  // namespace gridfit::helper
