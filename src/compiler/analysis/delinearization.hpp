#pragma once

#include "compiler/frontend/structured_kernel.hpp"
#include "variant/preconditions.hpp"
#include "variant/variant_config.hpp"

namespace gridfit::compiler {

/// The rows and planes that a kernel divides its x index into, on the launches that match `preconditions`. It
/// is only a hint: a variant is correct with any delinearization.
Delinearization infer_delinearization(const StructuredKernel& kernel, const Preconditions& preconditions);

}  // namespace gridfit::compiler
