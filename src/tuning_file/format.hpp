// The text of a tuning file.
#pragma once

#include "tuning_file/call_policy.hpp"
#include "variant/variant.hpp"

namespace gridfit::tuning_file {

constexpr std::string_view kFormatName = "gridfit tuning";

constexpr int kFormatVersion = 2;

struct Contents {
  std::vector<TuningEntry> entries;
  std::vector<CallPolicy> call_policies;
};

std::string to_text(const std::vector<TuningEntry>& entries,
                    const std::vector<CallPolicy>& call_policies = {});

/// Throws an Error that says what is damaged, or that the file is newer.
Contents parse_contents(std::string_view text);

inline std::vector<TuningEntry> from_text(std::string_view text) { return parse_contents(text).entries; }

}  // namespace gridfit::tuning_file
