// What the runtime must do about a driver function. It goes by the name, so that a
// function that is newer than gridfit gets the safe default.
#pragma once

#include <string_view>

#include "runtime/state/call_class.hpp"

namespace gridfit::runtime {

enum class FunctionClass {
  blocking,      ///< the default: it may write or free memory, so it waits while a launch is replayed
  pass_through,  ///< it only reads, waits, or changes objects on the host
  begins_capture,
  ends_capture,
  changes_graph,  ///< its first argument is an executable graph
};

/// "cuMemAlloc" for "cuMemAlloc_v2".
inline std::string_view get_base_name(std::string_view symbol) { return symbol.substr(0, symbol.find('_')); }

FunctionClass classify_function(std::string_view symbol);
CallClass classify_call(std::string_view symbol);

}  // namespace gridfit::runtime
