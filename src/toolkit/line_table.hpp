// The DWARF table in which `ptxas -lineinfo` maps machine code to lines of the PTX.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gridfit::toolkit {

struct LineRange {
  uint64_t begin = 0;  ///< a byte offset in the code of the function that has the line
  uint64_t end = 0;
  int64_t line = 0;  ///< from 1
};

/// Empty if the cubin has no such table.
std::vector<LineRange> read_ptx_line_table(std::string_view cubin);

}  // namespace gridfit::toolkit
