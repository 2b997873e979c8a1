#include "compiler/ir/printer.hpp"

#include <ranges>
#include <set>
#include <span>

namespace gridfit::compiler {
namespace {

std::string print_operand(const ValueTable& values, ValueId id) {
  if (id == kNoValue) return "undefined";
  return id < values.get_next_id() && values.is_constant(id) ? std::to_string(values[id].number)
                                                             : format_text("v{}", id);
}

std::vector<std::string> print_operands(const ValueTable& values, std::span<const ValueId> ids) {
  std::vector<std::string> texts;
  for (const ValueId id : ids) texts.push_back(print_operand(values, id));
  return texts;
}

class ProgramPrinter {
 public:
  explicit ProgramPrinter(const ValueTable& values) : values_(values) {}

  std::string print(const Region& region) {
    print_region(region);
    return std::move(text_);
  }

 private:
  void print_region(const Region& region) {
    for (const Node& node : region) {
      for (const ValueId input : node.inputs) print_definitions(input);
      if (node.kind == Node::Kind::loop) {
        print_loop(node);
        continue;
      }
      print_definitions(node.condition);
      if (node.kind == Node::Kind::branch) {
        print_branch(node);
      } else {
        add_line(print_node(values_, node));
      }
    }
  }

  void print_branch(const Node& branch) {
    add_line(print_node(values_, branch) + " {");
    print_arm(branch.body, branch.phis, &Phi::first);
    if (!branch.otherwise.empty() || !branch.phis.empty()) add_line("} else {");
    print_arm(branch.otherwise, branch.phis, &Phi::second);
    add_line("}");
    for (const Phi& phi : branch.phis) print_phi(phi);
  }

  void print_arm(const Region& region, const std::vector<Phi>& phis, ValueId Phi::* operand) {
    ++depth_;
    print_region(region);
    for (const Phi& phi : phis) print_definitions(phi.*operand);
    --depth_;
  }

  void print_loop(const Node& loop) {
    for (const Phi& phi : loop.phis) print_definitions(phi.first);
    add_line(print_node(values_, loop) + " {");
    ++depth_;
    for (const Phi& phi : loop.phis) print_phi(phi);
    print_region(loop.body);
    for (const Phi& phi : loop.phis) print_definitions(phi.second);
    for (const Phi& exit : loop.exits) print_definitions(exit.first);
    print_definitions(loop.condition);
    --depth_;
    add_line("} while " + print_operand(values_, loop.condition));
    for (const Phi& exit : loop.exits)
      add_line(format_text("v{} = last {}", exit.result, print_operand(values_, exit.first)));
  }

  void print_phi(const Phi& phi) {
    add_line(format_text("v{} = phi {}, {}", phi.result, print_operand(values_, phi.first),
                         print_operand(values_, phi.second)));
  }

  /// Prints the pure values that `root` depends on, in postorder. Chains can be too long for recursion.
  void print_definitions(ValueId root) {
    for (std::vector<std::pair<ValueId, bool>> stack{{root, false}}; !stack.empty();) {
      const auto [id, is_expanded] = stack.back();
      stack.pop_back();
      if (is_expanded) {
        add_line(format_definition(id));
      } else if (needs_definition(id) && visited_.insert(id).second) {
        stack.emplace_back(id, true);
        for (const ValueId argument : values_[id].arguments | std::views::reverse)
          stack.emplace_back(argument, false);
      }
    }
  }

  bool needs_definition(ValueId id) const {
    return id != kNoValue && id < values_.get_next_id() && !values_.is_constant(id) &&
           values_[id].op != Op::node_result;
  }

  std::string format_definition(ValueId id) const {
    const Value& value = values_[id];
    if (value.op == Op::part)
      return format_text("v{} = part {} of v{}", id, value.number, value.arguments.at(0));
    std::vector<std::string> operands;
    if (value.part_bits.empty()) operands.push_back(format_text("v{}", id));
    for (const unsigned bits : value.part_bits) {
      if (bits != kCarryBits) operands.push_back(format_text("v{}.{}", id, operands.size()));
    }
    for (const ValueId argument : value.arguments) operands.push_back(print_operand(values_, argument));
    return substitute_operands(value.text, operands);
  }

  void add_line(const std::string& line) { text_ += std::string(2 * depth_, ' ') + line + "\n"; }

  const ValueTable& values_;
  std::set<ValueId> visited_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string print_node(const ValueTable& values, const Node& node) {
  std::string text = node.results.empty() ? "" : join(print_operands(values, node.results), ", ") + " = ";
  text += to_string(node.kind);
  std::vector<std::string> inputs = print_operands(values, node.inputs);
  if (node.is_memory_access() && !inputs.empty()) {
    text += format_text("{} {} bytes", format_modifiers(node.memory), node.bytes);
    inputs[0] = format_text("[{}]", inputs[0]);
  }
  if (!node.text.empty()) text += format_text(" \"{}\"", node.text);
  if (!inputs.empty()) text += " " + join(inputs, ", ");
  if (node.kind == Node::Kind::loop)
    return format_text("{} counter {}", text, print_operand(values, node.counter));
  const bool is_unconditional = node.condition < values.get_next_id() && values.is_true(node.condition);
  return is_unconditional ? text : format_text("{} if {}", text, print_operand(values, node.condition));
}

std::string print_program(const Program& program) {
  return ProgramPrinter(program.values).print(program.nodes);
}

}  // namespace gridfit::compiler
