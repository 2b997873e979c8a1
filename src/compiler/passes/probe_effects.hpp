// Instrumentation that the probe's passes share.
#pragma once

#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// Appends one instruction that runs if `condition` holds.
inline void add_effect(const ValueTable& values, Region& output, ValueId condition, std::string text,
                       std::vector<ValueId> inputs = {}) {
  if (!values.is_false(condition))
    output.push_back({.condition = condition, .text = std::move(text), .inputs = std::move(inputs)});
}

/// `status` is a probe_table::Status.
inline void add_status(const ValueTable& values, Region& output, ValueId condition, unsigned status) {
  add_effect(values, output, condition, format_text("or.b64 %probe_status, %probe_status, {}", status));
}

}  // namespace gridfit::compiler
