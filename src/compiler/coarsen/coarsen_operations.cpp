#include <algorithm>
#include <bit>

#include "compiler/coarsen/coarsener.hpp"
#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/build_division.hpp"
#include "compiler/ir/build_predicates.hpp"

namespace gridfit::compiler {
namespace {

using Kind = Operation::Kind;

ValueId build_predicate_result(ValueTable& values, Kind kind, const std::vector<ValueId>& in) {
  switch (kind) {
    case Kind::bit_and: return all_of(values, in);
    case Kind::bit_or: return any_of(values, in);
    case Kind::bit_xor: return select(values, in[0], logical_not(values, in[1]), in[1]);
    case Kind::bit_not: return logical_not(values, in[0]);
    default: return in[0];
  }
}

ValueId build_integer_result(ValueTable& values, const Operation& operation, const std::vector<ValueId>& in,
                             unsigned bits) {
  const bool is_signed = operation.type.is_signed();
  const auto sized = [&](ValueId id) { return resize(values, id, bits, is_signed); };
  switch (operation.kind) {
    case Kind::add: return add(values, in[0], in[1]);
    case Kind::subtract: return subtract(values, in[0], in[1]);
    case Kind::multiply: return multiply(values, sized(in[0]), sized(in[1]));
    case Kind::multiply_high: return multiply_high(values, in[0], in[1], is_signed);
    case Kind::multiply_add: return add(values, multiply(values, sized(in[0]), sized(in[1])), in[2]);
    case Kind::multiply_high_add: return add(values, multiply_high(values, in[0], in[1], is_signed), in[2]);
    case Kind::negate: return subtract(values, values.constant(bits, 0), in[0]);
    case Kind::divide: return divide(values, in[0], in[1], is_signed);
    case Kind::remainder: return remainder(values, in[0], in[1], is_signed);
    case Kind::minimum: return minimum(values, in[0], in[1], is_signed);
    case Kind::maximum: return maximum(values, in[0], in[1], is_signed);
    case Kind::shift_left: return shift_left(values, in[0], in[1]);
    case Kind::shift_right: return shift_right(values, in[0], in[1], is_signed);
    case Kind::bit_and: return bit_and(values, in[0], in[1]);
    case Kind::bit_or: return bit_or(values, in[0], in[1]);
    case Kind::bit_xor: return bit_xor(values, in[0], in[1]);
    case Kind::bit_not: return subtract(values, values.constant(bits, -1), in[0]);
    case Kind::convert:
      return sized(operation.type.bits == 8 ? extend_low(values, in[0], 8, is_signed)
                                            : resize(values, in[0], operation.type.bits, is_signed));
    case Kind::less: return less(values, in[0], in[1], is_signed);
    case Kind::equal: return equal(values, in[0], in[1]);
    case Kind::select: return select(values, in[2], in[0], in[1]);
    case Kind::pack: return pack(values, in[0], in[1]);
    default: return sized(in[0]);
  }
}

unsigned get_log2(uint64_t power) { return static_cast<unsigned>(std::countr_zero(power)); }

}  // namespace

void ThreadCoarsener::coarsen_operation(const Operation& operation) {
  if (has_skipped_barrier_ && !operation.is_pure() && operation.memory.space != AddressSpace::parameter)
    fail<Unsupported>("continues after a barrier that only some threads of a block reach");
  if (operation.kind == Kind::barrier) return coarsen_barrier(operation);
  if (operation.kind == Kind::warp) return coarsen_warp_operation(operation);
  if (!operation.is_pure()) return coarsen_access(operation);
  for (size_t thread = 0; thread < threads_.size(); ++thread) compute_results(operation, thread);
}

void ThreadCoarsener::compute_results(const Operation& operation, size_t thread) {
  const std::vector<ValueId> results = evaluate(operation, read_inputs(operation, thread));
  for (size_t i = 0; i < results.size(); ++i) get_register_value(thread, operation.outputs[i]) = results[i];
}

std::vector<ValueId> ThreadCoarsener::evaluate(const Operation& operation, std::vector<ValueId> inputs) {
  if (operation.kind == Kind::unpack) return unpack(values_, inputs[0]);
  if (operation.kind != Kind::opaque) {
    const ValueId result =
        values_[inputs[0]].bits == 1
            ? build_predicate_result(values_, operation.kind, inputs)
            : build_integer_result(values_, operation, inputs, kernel_.register_bits[operation.outputs[0]]);
    return {operation.inverted ? logical_not(values_, result) : result};
  }
  // ptxas folds floating-point constants, and its result for an approximate instruction or a NaN need not be
  // the hardware's. So it must not see a constant that it could not see in the original.
  for (size_t i = 0; operation.is_float && i < inputs.size(); ++i) {
    const Value& input = values_[inputs[i]];
    const Register reg = operation.inputs[i].reg;
    if (input.varies || input.bits <= 1 || (reg != kNoRegister && kernel_.is_literal[reg])) continue;
    const ValueId zero = values_.intern_atom(load_implicit_argument(variant_abi::kZero, input.bits));
    inputs[i] = values_.intern_atom(make_binary_definition(values_, "xor", 'b', zero, inputs[i]));
  }
  std::vector<unsigned> bits;
  for (const Register output : operation.outputs) bits.push_back(kernel_.register_bits[output]);
  return build_instruction(values_, operation.text, std::move(bits), std::move(inputs));
}

void ThreadCoarsener::check_local_copies(const Operation& store) {
  std::map<std::tuple<size_t, ValueId, std::vector<ValueId>>, size_t> first_equal;
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    const size_t copy = options_.partition.local_copies[thread];
    const std::tuple key{copy, masks_[thread], read_inputs(store, thread)};
    const size_t first = first_equal.try_emplace(key, thread).first->second;
    if (first == copy) continue;
    if (!next_partition_) next_partition_ = options_.partition;
    next_partition_->local_copies[thread] = first;
  }
}

void ThreadCoarsener::coarsen_access(const Operation& operation) {
  std::vector<AccessOperands> operands;
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    AccessOperands& own = operands.emplace_back(read_inputs(operation, thread));
    if (operation.offset != 0) own.inputs[0] = add_constant(values_, own.inputs[0], operation.offset);
    resolve_shared_address(operation, own);
    if (own.shared_array != operands[0].shared_array)
      fail<Unsupported>("uses one instruction for several shared arrays");
  }
  const std::optional<unsigned> shared_array = operands[0].shared_array;
  const AddressSpace space = shared_array ? AddressSpace::shared : operation.memory.space;
  const bool may_be_local = space == AddressSpace::local || space == AddressSpace::generic;
  if (operation.kind == Kind::store && may_be_local && !kernel_.locals.empty()) check_local_copies(operation);
  if (shared_array && operation.kind != Kind::load) check_shared_copies(operation, operands);
  const bool is_fenced = operation.memory.is_volatile && options_.has_uniform_barriers;
  if (is_fenced) append_warp_fence();
  for (AccessGroup& group : group_accesses(operation, std::move(operands))) {
    Node node = make_access_node(operation, std::move(group.inputs));
    if (shared_array) {
      if (operation.kind == Kind::atomic && operation.memory.space == AddressSpace::generic)
        node.text.insert(node.text.find('.'), ".shared");
      node.memory = {.space = space,
                     .atomic = operation.memory.atomic,
                     .is_volatile = operation.memory.is_volatile && !is_fenced,
                     .shared_array = *shared_array};
      node.shared_copy = group.shared_copy;
    }
    PerThread masks;
    for (const size_t thread : group.threads) {
      masks.push_back(masks_[thread]);
      node.threads |= ThreadSet{1} << thread;
    }
    node.condition = simplify_predicate(any_of(values_, masks));
    if (values_.is_false(node.condition)) {
      for (ValueId& result : node.results) result = values_.constant(values_[result].bits, 0);
    }
    for (const size_t thread : group.threads) assign_results(operation, thread, node.results);
    has_written_ |= node.results.empty() && space != AddressSpace::local && !shared_array;
    append_node(std::move(node));
  }
}

std::vector<ThreadCoarsener::AccessGroup> ThreadCoarsener::group_accesses(
    const Operation& operation, std::vector<AccessOperands> operands) {
  std::vector<AccessGroup> groups;
  for (size_t thread = 0; thread < threads_.size(); ++thread) {
    AccessGroup own{std::move(operands[thread].inputs)};
    if (const std::optional<unsigned> array = operands[thread].shared_array)
      own.shared_copy = options_.partition.shared_copies[{*array, threads_[thread].block}];
    if (operation.memory.space == AddressSpace::parameter && load_parameter(operation, thread, own.inputs[0]))
      continue;
    if (operation.memory.atomic == AtomicOperator::add && !operation.is_float) {
      combine_atomic_add(groups, std::move(own), thread);
      continue;
    }
    // Logical threads with equal operands share one access, unless it is an atomic.
    auto group = std::ranges::find_if(groups, [&](const AccessGroup& other) {
      return operation.kind != Kind::atomic && other.inputs == own.inputs &&
             other.shared_copy == own.shared_copy;
    });
    if (group == groups.end()) group = groups.insert(group, std::move(own));
    group->threads.push_back(thread);
  }
  return groups;
}

/// Integers that several logical threads add to one address are summed first.
void ThreadCoarsener::combine_atomic_add(std::vector<AccessGroup>& groups, AccessGroup own, size_t thread) {
  std::vector<ValueId>& inputs = own.inputs;
  const ValueId zero = values_.constant(values_[inputs[1]].bits, 0);
  if (threads_.size() > 1) inputs[1] = select(values_, simplify_predicate(masks_[thread]), inputs[1], zero);
  auto group = std::ranges::find_if(groups, [&](const AccessGroup& other) {
    return other.inputs[0] == inputs[0] && other.shared_copy == own.shared_copy;
  });
  if (group == groups.end()) {
    group = groups.insert(group, std::move(own));
  } else {
    group->inputs[1] = add(values_, group->inputs[1], inputs[1]);
  }
  group->threads.push_back(thread);
}

void ThreadCoarsener::assign_results(const Operation& operation, size_t thread,
                                     const std::vector<ValueId>& results) {
  if (operation.kind == Kind::load) {
    assign_loaded(operation, thread, [&](unsigned offset, unsigned bytes) {
      return extract_element(values_, results, offset, bytes);
    });
  } else {
    for (size_t i = 0; i < results.size(); ++i) get_register_value(thread, operation.outputs[i]) = results[i];
  }
}

Node ThreadCoarsener::make_access_node(const Operation& operation, std::vector<ValueId> inputs) {
  const unsigned element_bytes = operation.type.bits / 8;
  Node node{.kind = operation.kind == Kind::assertion ? Node::Kind::assertion : Node::Kind::trap,
            .text = operation.text,
            .inputs = std::move(inputs),
            .memory = operation.memory,
            .type = operation.type};
  if (operation.kind == Kind::load) {
    node.kind = Node::Kind::load;
    node.bytes = element_bytes * static_cast<unsigned>(operation.outputs.size());
    const Interval range = Interval::get_type_range(std::min(8 * node.bytes, 32U), node.bytes >= 4);
    while (4 * node.results.size() < node.bytes)
      node.results.push_back(values_.create_node_result(32, range));
  } else if (operation.kind == Kind::texture || operation.kind == Kind::unknown) {
    node.kind = operation.kind == Kind::texture ? Node::Kind::texture : Node::Kind::unknown;
    for (const Register output : operation.outputs)
      node.results.push_back(values_.create_node_result(kernel_.register_bits[output]));
  } else if (operation.kind == Kind::store || operation.kind == Kind::atomic) {
    node.kind = operation.kind == Kind::store ? Node::Kind::store : Node::Kind::atomic;
    node.bytes = element_bytes * static_cast<unsigned>(node.inputs.size() - 1);
  }
  if (operation.kind == Kind::store) {
    const std::vector<ValueId> words = pack_words(values_, std::span(node.inputs).subspan(1), element_bytes);
    node.inputs.resize(1);
    node.inputs.insert(node.inputs.end(), words.begin(), words.end());
  }
  for (const ValueId result : node.results) values_.mark_from_memory(result);
  return node;
}

void ThreadCoarsener::assign_loaded(const Operation& operation, size_t thread,
                                    const std::function<ValueId(unsigned, unsigned)>& element) {
  const Type type = operation.type;
  unsigned offset = 0;
  for (const Register output : operation.outputs) {
    if (output != kNoRegister) {
      const unsigned bits = kernel_.register_bits[output];
      ValueId value = element(offset, type.bits / 8);
      if (type.is_signed() && type.bits < 32 && type.bits < bits)
        value = extend_low(values_, value, type.bits, true);
      get_register_value(thread, output) = resize(values_, value, bits, type.is_signed());
    }
    offset += type.bits / 8;
  }
}

bool ThreadCoarsener::load_parameter(const Operation& operation, size_t thread, ValueId address) {
  const Polynomial& polynomial = values_[address].polynomial;
  if (polynomial.terms.size() != 1 || !polynomial.terms[0].is_linear() ||
      polynomial.terms[0].coefficient != 1)
    return false;
  const auto base = program_.symbols.find(polynomial.terms[0].atoms[0]);
  if (base == program_.symbols.end() || base->second.kind != Symbol::Kind::parameter) return false;
  const auto end =
      polynomial.constant + static_cast<int64_t>(operation.outputs.size() * operation.type.bits / 8);
  if (polynomial.constant < 0 ||
      end > static_cast<int64_t>(kernel_.parameters[base->second.index].get_byte_count()))
    return false;
  assign_loaded(operation, thread, [&](unsigned offset, unsigned bytes) {
    return build_parameter({base->second.index, static_cast<unsigned>(polynomial.constant) + offset, bytes});
  });
  return true;
}

/// Like a load from memory, this zero-extends to 32 bits.
ValueId ThreadCoarsener::build_parameter(const ArgumentField& field) {
  const unsigned bits = std::max(32U, 8 * field.bytes);
  Interval range = Interval::get_type_range(8 * field.bytes, field.bytes >= 4);
  unsigned zeros = 0;
  for (const ScalarRule& rule : preconditions_.scalars) {
    const Interval allowed{rule.min, rule.max};
    if (rule.field != field) continue;
    if (allowed.is_within(range)) range = allowed;
    zeros = get_log2(rule.multiple_of);
  }
  for (const BufferRule& rule : preconditions_.buffers) {
    if (rule.field == field) zeros = get_log2(rule.alignment);
  }
  const std::string text = format_text("ld.param.u{} $0, [{}+{}]", 8 * field.bytes,
                                       format_parameter_name(field.parameter), field.offset);
  const ValueId value = values_.intern_atom({.op = Op::input, .bits = bits, .text = text}, range, zeros);
  if (!values_.is_constant(value)) program_.argument_fields[value] = field;
  return value;
}

ValueId ThreadCoarsener::build_symbol_address(const std::string& name, size_t thread) {
  if (name == kSharedWindow) return build_shared_window();
  if (const auto shared = std::ranges::find(kernel_.shared, name, &Variable::name);
      shared != kernel_.shared.end())
    return resize(values_, build_shared_address(shared - kernel_.shared.begin()), 64, false);
  const std::array lists{&kernel_.parameters, &kernel_.locals, &kernel_.variables, &kernel_.tables};
  const auto has_name = [&](const auto* list) { return std::ranges::contains(*list, name, &Variable::name); };
  const auto* list = std::ranges::find_if(lists, has_name);
  const auto variable = std::ranges::find(**list, name, &Variable::name);
  const Symbol symbol{static_cast<Symbol::Kind>(list - lists.begin()),
                      static_cast<unsigned>(variable - (*list)->begin()), name};

  std::string label = name;
  if (symbol.kind == Symbol::Kind::parameter) label = format_parameter_name(symbol.index);
  if (symbol.kind == Symbol::Kind::local)
    label = format_local_name(*variable, options_.partition.local_copies[thread]);
  const Value definition = symbol.kind == Symbol::Kind::variable
                               ? load_implicit_argument(variant_abi::kVariables + symbol.index, 64)
                               : Value{.op = Op::input, .bits = 64, .text = "mov.u64 $0, " + label};
  const ValueId value = values_.intern_atom(
      definition, {}, get_log2(std::max<uint64_t>(variable->alignment, variable->type.bits / 8)));
  program_.symbols.emplace(value, symbol);
  return value;
}

ValueId ThreadCoarsener::read_source(const Source& source, size_t thread) {
  switch (source.kind) {
    case Source::Kind::constant: return values_.constant(source.bits, source.number);
    case Source::Kind::special:
      if (source.special >= Special::laneid) return build_lane_register(source.special, thread);
      return threads_[thread].get_special_register(source.special, static_cast<size_t>(source.number));
    case Source::Kind::symbol:
      return add_constant(values_, build_symbol_address(source.symbol, thread), source.number);
    case Source::Kind::reg: break;
  }
  ValueId value = get_register_value(thread, source.reg);
  if (value == kNoValue && source.bits == kCarryBits)
    fail<Unsupported>("reads the carry flag before setting it");
  if (value == kNoValue) value = values_.constant(source.bits, 0);
  return source.negated ? logical_not(values_, value) : value;
}

std::vector<ValueId> ThreadCoarsener::read_inputs(const Operation& operation, size_t thread) {
  std::vector<ValueId> inputs;
  inputs.reserve(operation.inputs.size());
  for (const Source& source : operation.inputs) inputs.push_back(read_source(source, thread));
  return inputs;
}

}  // namespace gridfit::compiler
