#pragma once

#include "sweep/spec/specification.hpp"

namespace gridfit::sweep {

struct Source {
  std::string text;
  std::string kernel;  ///< with its template arguments
  std::string file;
  std::vector<std::string> options;
};

struct Binary {
  std::string cubin;
  std::string symbol;
};
GRIDFIT_JSON_FIELDS(Source, text, kernel, file, options)
GRIDFIT_JSON_FIELDS(Binary, cubin, symbol)

/// Prepends the definitions of configuration `index` to `code`, following Kernel Tuner's conventions.
Source configure_source(const Specification& specification, std::string code, const Space& space,
                        size_t index, const Shape& shape);

/// The parameters of configuration `index` as C++ definitions.
std::string definitions(const Space& space, size_t index);

/// NVRTC is several times faster, but only nvcc accepts host code and system headers. Both throw an
/// Error with the compiler's diagnostics.
Binary compile_with_nvrtc(const Source& source, unsigned architecture);
Binary compile_with_nvcc(const Source& source, unsigned architecture);

}  // namespace gridfit::sweep
