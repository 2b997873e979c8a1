// A kernel whose blocks do not cooperate, as nested branches and loops.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "compiler/frontend/decoder.hpp"
#include "hardware/launch_shape.hpp"

namespace gridfit::compiler {

struct Step {
  enum class Kind {
    operation,
    branch,     ///< if (condition) body; else otherwise;
    loop,       ///< do body; while (condition);
    back_edge,  ///< marks a back edge of the loop with this condition
  };
  Kind kind = Kind::operation;
  Operation operation{};
  Register condition = kNoRegister;
  std::vector<Step> body{};
  std::vector<Step> otherwise{};
  std::vector<Register> live_out_registers{};      ///< assigned inside, and live at some block's entry
  std::vector<Register> loop_carried_registers{};  ///< of those, read by a loop's next iteration
  bool no_unroll = false;
  /// Some of `live_out_registers` that are live only inside, sorted. They are undefined after the step, so
  /// outer steps need not list them, which would take quadratic time in nested branches.
  std::vector<Register> dead_registers{};
};

/// The bits of 2/pi, which the slow path of `sinf` reads.
constexpr std::string_view kFloatArgumentReductionTable = "__cudart_i2opi_f";

struct StructuredKernel {
  std::string name;
  std::string version;
  std::string target;
  std::vector<Variable> parameters;
  std::vector<Variable> locals;
  std::vector<Variable> variables;  ///< `__device__` and `__constant__`: a variant must use the original's
  std::vector<Variable> tables;     ///< the compiler's own constant tables: a variant has copies
  std::vector<Variable> shared;     ///< those with no elements are the dynamic shared memory
  std::vector<unsigned> register_bits;
  std::vector<bool> is_literal;  ///< by register: its value is a constant in the original PTX too
  std::array<bool, kAxisCount> reads_thread{};
  std::array<bool, kAxisCount> reads_block{};
  /// Its threads cooperate within their block: shared memory, barriers, warp operations or lane numbers.
  bool is_cooperative = false;
  bool has_generic_shared_addresses = false;
  bool has_assertion = false;
  std::vector<Step> steps;
  std::string unknown_effect;  ///< a skipped instruction that could change something outside its block
};

enum class Cooperation {
  within_blocks,
  skipped,  ///< cooperative and unsupported instructions give unknown values, so the result is only for
            ///< analysis
};

/// Calls `visit` on every step, parents first.
template <class Visit>
void for_each_step(const std::vector<Step>& steps, Visit&& visit) {
  for (const Step& step : steps) {
    visit(step);
    for_each_step(step.body, visit);
    for_each_step(step.otherwise, visit);
  }
}

/// Throws Unsupported if the kernel is `fixed`.
StructuredKernel lower_kernel(const Module& module, std::string_view name,
                              Cooperation cooperation = Cooperation::within_blocks);

}  // namespace gridfit::compiler
