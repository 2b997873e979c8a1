// The PTX of a cubin that a program loads alone, as those that compile at run time do.
#pragma once

#include "toolkit/fatbin.hpp"

namespace gridfit::toolkit {

/// The cubin with its PTX and ptxas options, as a fat binary would have them. If `ptx` is empty, the copy
/// that -lineinfo puts in the cubin is used. Empty if there is neither.
FatbinContents pair_with_ptx(std::string_view cubin, const std::string& ptx);

}  // namespace gridfit::toolkit
