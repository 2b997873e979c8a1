// The tuning file's entries that `run` may use, and their machine code in each context.
#pragma once

#include <set>

#include "runtime/state/process.hpp"
#include "tuning_file/store.hpp"

namespace gridfit::runtime {

/// Thread-safe.
class StoredVariants {
 public:
  /// By the hash of the machine code.
  using Functions = std::map<std::string, CUfunction>;

  /// Reads the tuning file. If that fails, it says why and has no entries.
  StoredVariants();

  bool is_empty() const { return entries_.empty(); }
  const std::vector<CallPolicy>& get_call_policies() const { return call_policies_; }

  /// The entries for this kernel on the current GPU, without the variants that are not valid in this process.
  std::vector<TuningEntry> find_entries(const LoadedKernel& kernel);

  /// The first call for a context loads all the variants for its GPU. Loading waits for running kernels, so
  /// that call must come before the context's first launch.
  const Functions& load_functions(CUcontext context);

 private:
  Functions load_all(const Gpu& device);
  void warn_once(const std::string& message);

  tuning_file::Store store_;
  std::multimap<std::string, TuningEntry> entries_;  ///< by symbol
  std::vector<CallPolicy> call_policies_;
  std::mutex mutex_;
  std::map<unsigned long long, Functions> functions_;  ///< by context ID
  std::set<std::string> warnings_;
};

StoredVariants& get_stored_variants();

}  // namespace gridfit::runtime
