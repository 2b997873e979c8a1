// Names for people. The demangled name of a library's or a lambda's kernel can run to thousands of
// characters.
#pragma once

#include "report/report.hpp"

namespace gridfit::report {

/// A printable name of at most 60 bytes for a demangled `name`. A lambda is named by its enclosing function.
std::string shorten_kernel_name(const std::string& name);

/// Sets each `short_name`. Kernels that would share one are numbered in the order of their symbols.
void assign_short_names(std::vector<Kernel>& kernels);

/// The source line without its directory, such as "blur.cu:12".
std::string get_short_source_line(const Kernel& kernel);

}  // namespace gridfit::report
