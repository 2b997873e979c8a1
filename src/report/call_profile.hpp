// Where a program's time goes between its first CUDA call and its last, and what `run` can save of it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gridfit::report {

/// Time on the host, without gridfit's own.
struct TimeSplit {
  double total_us = 0;
  double kernel_us = 0;  ///< waiting for the GPU
  double launch_us = 0;
  double copy_us = 0;
  double allocation_us = 0;

  double get_other_us() const { return total_us - kernel_us - launch_us - copy_us - allocation_us; }
  void add(const TimeSplit& other);
};

/// The calls that an optimization could serve.
struct CallTotal {
  uint64_t call_count = 0;
  uint64_t byte_count = 0;
  double total_us = 0;

  void add(const CallTotal& other);
};

/// Pageable copies in one direction, from `min_bytes` up to the next group's size.
struct CopyGroup {
  bool is_upload = false;
  uint64_t min_bytes = 0;
  CallTotal copies;
};

enum class CallKind { launches, copies, allocations };

/// An optimization as it was measured on this machine. The times are those of one call, or of one allocation
/// and its free.
struct CallTrial {
  CallKind kind = CallKind::launches;
  std::string description;
  uint64_t call_count = 0;
  double original_us = 0;
  double tuned_us = 0;
  double uncertainty = 0;  ///< of their ratio
  double saved_us = 0;     ///< an estimate for the whole program, less the set-up; 0 unless `is_stored`
  bool is_stored = false;
};

/// All processes of one program on one model of GPU.
struct CallProfile {
  std::string program;
  std::string gpu;
  uint64_t process_count = 1;
  unsigned core_count = 1;
  TimeSplit time;
  CallTotal batchable_launches;
  std::vector<CopyGroup> pageable_copies;
  CallTotal reusable_allocations;
  std::vector<std::string> restrictions;  ///< sentences that say what `run` must not do, and why
  std::vector<CallTrial> trials;

  void add_copies(const CopyGroup& group);
  void merge(const CallProfile& other);
};

}  // namespace gridfit::report
