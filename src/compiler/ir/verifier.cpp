#include "compiler/ir/verifier.hpp"

#include <bit>
#include <span>

#include "compiler/ir/printer.hpp"

namespace gridfit::compiler {
namespace {

class ProgramVerifier {
 public:
  ProgramVerifier(const ValueTable& values, std::string_view stage)
      : values_(values), stage_(stage), states_(values.get_next_id()), is_defined_(values.get_next_id()) {}

  void verify_region(const Region& region) {
    for (const Node& node : region) {
      if (node.kind == Node::Kind::loop) {
        verify_loop(node);
      } else if (node.kind == Node::Kind::branch) {
        verify_branch(node);
      } else {
        verify_statement(node);
      }
    }
  }

 private:
  enum class State { unavailable, visiting, available };

  template <class... Args>
  void require(bool condition, const Node& node, std::format_string<Args...> message,
               Args&&... arguments) const {
    if (condition) return;
    fail<InternalError>("invalid IR after {}: {}, in '{}'", stage_,
                        format_text(message, std::forward<Args>(arguments)...), print_node(values_, node));
  }

  void verify_statement(const Node& node) {
    require(node.body.empty() && node.otherwise.empty() && node.phis.empty() && node.exits.empty(), node,
            "only branches and loops may have regions and phis");
    check_use(node, node.condition, 1);
    for (const ValueId input : node.inputs) check_use(node, input);
    for (const ValueId result : node.results) define_result(node, result);
    if (node.is_memory_access()) verify_access(node);
  }

  void verify_access(const Node& node) {
    require(!node.inputs.empty(), node, "the address is missing");
    check_use(node, node.get_address(), node.is_shared_access() ? 32 : 64);
    require(std::has_single_bit(node.bytes), node, "the size of {} bytes is not a power of two", node.bytes);
    require(
        !node.writes_memory() || (!node.memory.is_read_only && node.memory.space != AddressSpace::parameter),
        node, "the memory is read-only");
    require((node.kind == Node::Kind::atomic) == (node.memory.atomic != AtomicOperator::none), node,
            "the atomic operator does not match the kind");
    require(!node.writes_memory() || node.results.empty(), node, "a store or atomic has results");
    if (node.kind == Node::Kind::atomic) return;
    const std::span words =
        node.writes_memory() ? std::span(node.inputs).subspan(1) : std::span(node.results);
    require(words.size() == ceil_div(node.bytes, 4), node, "{} words do not match {} bytes", words.size(),
            node.bytes);
    for (const ValueId word : words) check_use(node, word, 32);
  }

  void verify_branch(const Node& branch) {
    require(branch.exits.empty() && branch.results.empty(), branch, "a branch may define only phis");
    check_use(branch, branch.condition, 1);
    for (const auto& [region, operand] :
         {std::pair{&branch.body, &Phi::first}, {&branch.otherwise, &Phi::second}}) {
      const size_t scope_start = available_.size();
      verify_region(*region);
      check_phi_operands(branch, branch.phis, operand);
      close_scope(scope_start);
    }
    for (const Phi& phi : branch.phis) define_result(branch, phi.result);
  }

  void verify_loop(const Node& loop) {
    require(loop.otherwise.empty() && loop.results.empty(), loop,
            "a loop may have only a body, phis and exits");
    require(std::ranges::contains(loop.phis, loop.counter, &Phi::result), loop, "the counter v{} has no phi",
            loop.counter);
    check_phi_operands(loop, loop.phis, &Phi::first);
    const size_t scope_start = available_.size();
    for (const Phi& phi : loop.phis) define_result(loop, phi.result);
    verify_region(loop.body);
    check_use(loop, loop.condition, 1);
    check_phi_operands(loop, loop.phis, &Phi::second);
    check_phi_operands(loop, loop.exits, &Phi::first);
    close_scope(scope_start);
    for (const Phi& exit : loop.exits) define_result(loop, exit.result);
  }

  void check_phi_operands(const Node& node, const std::vector<Phi>& phis, ValueId Phi::* operand) {
    for (const Phi& phi : phis) {
      check_exists(node, phi.result);
      if (phi.*operand != kNoValue) check_use(node, phi.*operand, values_[phi.result].bits);
    }
  }

  void check_exists(const Node& node, ValueId id) const {
    require(id != kNoValue && id < values_.get_next_id(), node, "v{} is not in the value table", id);
  }

  void define_result(const Node& node, ValueId id) {
    check_exists(node, id);
    require(values_[id].op == Op::node_result, node, "the result v{} is a pure value", id);
    require(!is_defined_[id], node, "v{} is defined twice", id);
    is_defined_[id] = true;
    mark_available(id);
  }

  void check_use(const Node& node, ValueId id, unsigned bits) {
    check_use(node, id);
    require(values_[id].bits == bits, node, "v{} has {} bits instead of {}", id, values_[id].bits, bits);
  }

  /// A pure value is available where its arguments are. Chains can be too long for recursion.
  void check_use(const Node& node, ValueId root) {
    for (std::vector<std::pair<ValueId, bool>> stack{{root, false}}; !stack.empty();) {
      const auto [id, is_expanded] = stack.back();
      stack.pop_back();
      check_exists(node, id);
      if (is_expanded) mark_available(id);
      if (states_[id] == State::available) continue;
      require(states_[id] != State::visiting, node, "v{} depends on itself", id);
      require(values_[id].op != Op::node_result, node, "no definition of v{} dominates its use", id);
      states_[id] = State::visiting;
      stack.emplace_back(id, true);
      for (const ValueId argument : values_[id].arguments) stack.emplace_back(argument, false);
    }
  }

  void mark_available(ValueId id) {
    states_[id] = State::available;
    available_.push_back(id);
  }

  void close_scope(size_t scope_start) {
    for (; available_.size() > scope_start; available_.pop_back())
      states_[available_.back()] = State::unavailable;
  }

  const ValueTable& values_;
  std::string_view stage_;
  std::vector<State> states_;
  std::vector<bool> is_defined_;
  std::vector<ValueId> available_;  ///< a stack, with the innermost region's values on top
};

}  // namespace

void verify_program(const Program& program, std::string_view stage) {
  ProgramVerifier(program.values, stage).verify_region(program.nodes);
}

}  // namespace gridfit::compiler
