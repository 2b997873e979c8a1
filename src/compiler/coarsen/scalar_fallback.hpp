#pragma once

#include "compiler/coarsen/mapper.hpp"

namespace gridfit::compiler {

/// The program at kScalarFallbackLabel: a loop that runs each of the mapper's groups from its start.
Program build_scalar_fallback(const StructuredKernel& kernel, const Preconditions& preconditions,
                              const Mapper& mapper, Deadline deadline);

}  // namespace gridfit::compiler
