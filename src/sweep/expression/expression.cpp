// Name resolution and evaluation of the syntax tree.
#include "sweep/expression/expression.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/text.hpp"
#include "sweep/expression/parser.hpp"

namespace gridfit::sweep {
namespace {

using Node = Expression::Node;
using Kind = Node::Kind;

constexpr size_t kMaxSteps = 20'000'000;

/// Assigns each name its slot. Returns the length of the prefix of the first
/// `outer_count` names that is used.
size_t resolve_names(Node& node, std::vector<std::string>& names, size_t outer_count) {
  if (node.kind == Kind::name) {
    const auto found = std::find(names.rbegin(), names.rend(), node.value.to_string());
    if (found == names.rend()) fail("{} is not defined", node.value.to_string());
    node.slot = names.rend() - found - 1;
    return node.slot < outer_count ? node.slot + 1 : 0;
  }
  size_t required_count = 0;
  for (size_t i = 0; i < node.children.size(); ++i) {
    const bool binds_variable = node.kind == Kind::comprehension && i != 1;
    if (binds_variable) names.push_back(node.value.to_string());
    required_count = std::max(required_count, resolve_names(node.children[i], names, outer_count));
    if (binds_variable) names.pop_back();
  }
  return required_count;
}

struct Evaluator {
  std::span<const Value> outer;
  List variables{};
  size_t step_count = 0;

  Value operator()(const Node& node) {
    Value value = evaluate_node(node);
    step_count += value.is_list() ? 1 + value.get_list().size() : 1;
    if (step_count > kMaxSteps) fail("evaluation exceeds the limit of {} steps", kMaxSteps);
    return value;
  }

  Value evaluate_node(const Node& node) {
    auto& evaluate_child = *this;
    const std::vector<Node>& children = node.children;
    switch (node.kind) {
      case Kind::constant: return node.value;
      case Kind::name:
        return node.slot < outer.size() ? outer[node.slot] : variables[node.slot - outer.size()];
      case Kind::negation: return {int64_t{!evaluate_child(children[0]).is_true()}};
      case Kind::conditional: return evaluate_child(children[evaluate_child(children[1]).is_true() ? 0 : 2]);
      case Kind::index:
        return get_element(evaluate_child(children[0]), evaluate_child(children[1]).to_integer());
      case Kind::comprehension: return evaluate_comprehension(children);
      case Kind::list:
      case Kind::call: {
        List items;
        for (const Node& child : children) items.push_back(evaluate_child(child));
        return node.kind == Kind::call ? node.function(items) : Value::make_list(std::move(items));
      }
      default: return evaluate_chain(node);
    }
  }

  Value evaluate_chain(const Node& node) {
    Value left = (*this)(node.children[0]);
    for (size_t i = 1; i < node.children.size(); ++i) {
      if (node.operators.empty() && left.is_true() == (node.kind == Kind::logical_or)) return left;
      Value right = (*this)(node.children[i]);
      if (node.kind == Kind::comparison && !apply_operator(node.operators[i - 1], left, right).is_true())
        return {};
      left = node.kind == Kind::chain ? apply_operator(node.operators[i - 1], left, right) : std::move(right);
    }
    return node.kind == Kind::comparison ? Value{int64_t{1}} : left;
  }

  Value evaluate_comprehension(const std::vector<Node>& children) {
    const Value source = (*this)(children[1]);
    List items;
    for (const Value& item : source.get_items()) {
      variables.push_back(item);
      if (children.size() < 3 || (*this)(children[2]).is_true()) items.push_back((*this)(children[0]));
      variables.pop_back();
    }
    return Value::make_list(std::move(items));
  }

  static Value get_element(const Value& list, int64_t index) {
    const int64_t length = std::ssize(list.get_items());
    if (index < -length || index >= length)
      fail("the index {} is out of range for {:.40}", index, list.to_string());
    return list.get_items()[index < 0 ? index + length : index];
  }
};

template <class Action>
auto run_with_error_label(const std::string& label, Action action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", label, error.what());
  }
}

}  // namespace

Expression::Expression(std::string_view text, std::vector<std::string> names, std::string_view field)
    : label_(format_text("{} \"{:.120}\"", field, trim(text))) {
  run_with_error_label(label_, [&] {
    Node root = parse_expression(text);
    required_name_count_ = resolve_names(root, names, names.size());
    root_ = std::make_shared<const Node>(std::move(root));
  });
}

Value Expression::evaluate(std::span<const Value> values) const {
  return run_with_error_label(label_, [&] { return Evaluator{values}(*root_); });
}

int64_t Expression::to_integer(std::span<const Value> values) const {
  return run_with_error_label(label_, [&] { return Evaluator{values}(*root_).to_integer(); });
}

}  // namespace gridfit::sweep
