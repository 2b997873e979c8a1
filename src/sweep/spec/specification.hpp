#pragma once

#include <array>

#include "hardware/legality.hpp"
#include "sweep/search/space.hpp"
#include "sweep/spec/argument.hpp"

namespace gridfit::sweep {

/// The definition of a sweep. Sizes and constraints are expressions.
struct Specification {
  fs::path file;
  std::string kernel;
  std::vector<std::string> compiler_options;
  std::vector<Parameter> parameters;
  std::vector<std::string> constraints;
  std::map<std::string, Value> baseline;  ///< parameters that are left out may have any value
  std::array<std::string, kAxisCount> block{"block_size_x", "block_size_y", "block_size_z"};
  std::array<std::string, kAxisCount> size{"1", "1", "1"};
  /// Per axis, their product is the number of elements per block. The default is the block size.
  std::array<std::optional<std::vector<std::string>>, kAxisCount> divisors{};
  std::string shared_bytes = "0";
  std::vector<Argument> arguments;
  /// Kernel Tuner's default block, which parameters shadow, followed by ProblemSize or the scalar arguments.
  Scope constants{{"block_size_x", "block_size_y", "block_size_z"},
                  {{int64_t{256}}, {int64_t{1}}, {int64_t{1}}}};
  /// Set for a T1 file with ProblemSize, a field that Kernel Tuner requires and KTT lacks.
  bool follows_kernel_tuner = false;
  /// Input that is valid, but may not mean what its author expects.
  std::vector<std::string> warnings;

  /// The scope of argument expressions, in which a parameter's name is the list of its values.
  Scope make_argument_scope() const;
};

/// Computes the launch of each configuration.
class LaunchCalculator {
 public:
  LaunchCalculator(const Specification& specification, const Space& space);

  LaunchConfig operator[](size_t index) const;
  /// Whether a size or a divisor has a fraction, which Kernel Tuner's convention discards.
  bool has_truncated_term(size_t index) const;

 private:
  List get_values(size_t index) const;

  const Space& space_;
  List constants_;
  std::vector<Expression> block_, grid_;
  std::vector<Expression> truncated_terms_;
  std::optional<Expression> shared_bytes_;
};

/// The command-line options that define a sweep.
struct Flags {
  std::string kernel, size, block, shared;
  std::array<std::string, kAxisCount> divisors;
  std::vector<std::string> parameters, constraints, arguments, outputs, expected, baseline, compiler_options;
  std::optional<double> tolerance;
};

/// Reads a kernel file or a T1 file, and applies `flags`.
Specification specify(const fs::path& file, const Flags& flags);

Specification read_t1(const fs::path& file);

/// Sets the block, the default divisors and the array lengths as Kernel Tuner does.
/// They depend on the final parameters.
void apply_kernel_tuner_conventions(Specification& specification);

}  // namespace gridfit::sweep
