#pragma once

#include "gpu/kernel_timer.hpp"
#include "gpu/snapshot.hpp"
#include "report/gpu_json.hpp"
#include "support/paired_timing.hpp"
#include "sweep/search/outcome.hpp"
#include "sweep/worker/kernel_compiler.hpp"

namespace gridfit::sweep {

struct Trial {
  size_t number = 0;
  Shape shape{};
  uint64_t shared_bytes = 0;
  Binary binary{};
};
GRIDFIT_JSON_FIELDS(Trial, number, shape, shared_bytes, binary)

/// The arguments on the GPU, and the results that they must lead to.
class KernelRunner {
 public:
  explicit KernelRunner(Specification specification);

  gpu::WorkStream& get_stream() { return stream_; }
  /// Its results become the reference for all arrays that have none.
  Outcome run_baseline(const Trial& trial);
  /// One that is far slower than `best_us` is run once, and not verified.
  Outcome measure(const Trial& trial, double best_us);
  std::vector<TimingEstimate> time_interleaved(const std::vector<Trial>& trials);

 private:
  struct Data {
    std::string initial, reference;
    gpu::Memory memory{};
    const gpu::Snapshot::Buffer* buffer = nullptr;
    CUdeviceptr address = 0;
  };
  struct Loaded {
    gpu::Module module;
    std::function<void()> launch;
  };

  Loaded load(const Trial& trial);
  void upload();
  std::vector<double> time(const std::vector<std::function<void()>>& jobs);
  std::string download(const Data& data) const;
  std::string difference() const;

  Specification specification_;
  gpu::WorkStream stream_;
  gpu::KernelTimer timer_{stream_};
  std::vector<Data> data_;
  gpu::Snapshot snapshot_{stream_};
  std::vector<void*> pointers_;
  std::vector<size_t> passed_;
  bool are_launches_long_ = false;  ///< going by the latest contender
};

}  // namespace gridfit::sweep
