#pragma once

#include <cstdint>
#include <string>

#include "support/json.hpp"

namespace gridfit {

/// What `run` does about one program's launches, copies and allocations on one model of GPU. Zero is off.
struct CallPolicy {
  std::string program;  ///< the file name of the executable
  std::string gpu;
  uint64_t max_launch_delay_us = 0;  ///< how long a launch may wait for its batch
  uint64_t min_upload_bytes = 0;     ///< pageable copies are staged from these sizes on
  uint64_t min_download_bytes = 0;
  uint64_t copy_thread_count = 0;
  uint64_t max_kept_bytes = 0;

  bool batches_launches() const { return max_launch_delay_us > 0; }
  bool stages_copies() const { return min_upload_bytes > 0 || min_download_bytes > 0; }
  bool keeps_allocations() const { return max_kept_bytes > 0; }
  bool is_empty() const { return !batches_launches() && !stages_copies() && !keeps_allocations(); }
  bool operator==(const CallPolicy&) const = default;
};

GRIDFIT_JSON_FIELDS(CallPolicy, program, gpu, max_launch_delay_us, min_upload_bytes, min_download_bytes,
                    copy_thread_count, max_kept_bytes)

}  // namespace gridfit
