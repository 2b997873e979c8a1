// Why a kernel that a program launched has no PTX, which decides whether a rebuild is worth advising.
#pragma once

#include "report/report.hpp"

namespace gridfit::report {

enum class MissingPtx {
  no,
  in_library,  ///< the user does not build it
  by_build_options,
};

MissingPtx classify_missing_ptx(const Kernel& kernel);

/// A library's kernel loses the advice to rebuild, and the findings that are not errors, as the library
/// chooses its launch.
void remove_futile_advice(Kernel& kernel);

}  // namespace gridfit::report
