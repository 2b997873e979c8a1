#pragma once

#include <cstdint>

#include "support/error.hpp"

namespace gridfit {

/// Why a launch runs as it is, or is not rewritten. JSON reports have these names.
enum class SkipReason : uint8_t {
  none,
  fixed_kernel,
  launch_attributes,
  illegal_launch,
  not_selected,
  budget,
  concurrent_work,  ///< the program's other GPU work or driver calls cannot be stopped
  data_race,
  float_sum,
  too_large,
  too_short,
  unsaved_memory,
  out_of_memory,
  crash,
  rounding,
  unverified,
  no_gain,
  error,
};

/// The message completes the sentence "it ...".
class Skip : public Error {
 public:
  template <class... Args>
  Skip(SkipReason reason, std::format_string<Args...> message, Args&&... arguments)
      : Error(format_text(message, std::forward<Args>(arguments)...)), reason_(reason) {}

  SkipReason get_reason() const { return reason_; }

 private:
  SkipReason reason_;
};

}  // namespace gridfit
