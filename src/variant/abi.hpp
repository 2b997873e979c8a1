// How a variant is called. Stored machine code relies on this layout.
#pragma once

namespace gridfit::variant_abi {

constexpr const char* kEntryName = "gridfit_variant";

/// Increase this when a fix invalidates stored variants. `run` then ignores those of other revisions.
constexpr unsigned kCompilerRevision = 1;

// The last parameter is an array of 64-bit implicit arguments, at these indices.
constexpr unsigned kGrid = 0;  ///< the logical grid: x, y and z
constexpr unsigned kZero = 3;  ///< a zero that ptxas cannot constant-fold
constexpr unsigned kProbeTable = 4;
constexpr unsigned kVariables = 5;  ///< the addresses of KernelSummary::variables

}  // namespace gridfit::variant_abi
