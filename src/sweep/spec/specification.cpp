#include "sweep/spec/specification.hpp"

#include <algorithm>
#include <cmath>
#include <regex>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::sweep {
namespace {

std::pair<std::string, std::string> parse_assignment(std::string_view text, std::string_view flag) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) fail("{} \"{}\": expected NAME=VALUE", flag, text);
  return {std::string(trim(text.substr(0, equals))), std::string(trim(text.substr(equals + 1)))};
}

/// Splits at commas that are not inside brackets.
std::vector<std::string> split_top_level(std::string_view text) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char c : text) {
    depth += static_cast<int>(c == '(' || c == '[') - static_cast<int>(c == ')' || c == ']');
    c == ',' && depth == 0 ? void(parts.emplace_back()) : parts.back().push_back(c);
  }
  return parts;
}

/// A size never needs exclusive or, so there `^` is a mistyped power. In data and
/// constraints, only `2^` and `10^` are.
void reject_caret_power(const std::string& text, std::string_view flag, bool allows_xor = false) {
  static const std::regex power(R"((^|[^\w.])(2|10) ?\^)");
  if (!text.contains('^') || text.find_first_of("'\"") != std::string::npos) return;
  if (!allows_xor || std::regex_search(text, power))
    fail("{} \"{:.80}\": ^ is exclusive or; write a power with **, as in 2**20", flag, text);
}

/// Parses "2048x2048", or comma-separated expressions.
std::array<std::string, kAxisCount> parse_axes(const std::string& text, std::string_view flag) {
  reject_caret_power(text, flag);
  std::string list = text;
  if (text.find_first_not_of("0123456789xX ") == std::string::npos && std::isdigit(text[0]) != 0)
    std::ranges::replace_if(list, [](char c) { return c > '9'; }, ',');
  const std::vector<std::string> given = split_top_level(list);
  if (given.size() > kAxisCount) fail("{} \"{}\" has {} axes; the limit is 3", flag, text, given.size());
  for (const std::string& axis : given) {
    const std::string_view term = trim(axis);
    if (term.empty()) fail("{} \"{}\" has an empty axis", flag, text);
    if (text.contains(',') && term.size() == 3 && term[0] == '0' &&
        term.find_first_not_of("0123456789") == std::string::npos)
      fail("{} \"{}\": a comma separates axes; write numbers without thousands separators", flag, text);
  }
  std::array<std::string, kAxisCount> axes{"1", "1", "1"};
  std::ranges::copy(given, axes.begin());
  return axes;
}

Fill parse_fill(const std::string& text, const Type& type) {
  if (text == "random")
    return {Fill::Kind::random, type.tolerance > 0 ? "1" : (type.name == "bool" ? "2" : "100")};
  if (text.starts_with("random("))
    return {Fill::Kind::random, text.substr(std::string_view("random").size())};
  return {
      has_extension(text, ".npy") || has_extension(text, ".bin") ? Fill::Kind::file : Fill::Kind::expression,
      text};
}

Argument parse_argument(const std::string& text) {
  constexpr size_t kMaxDeclarationLength = 4096;
  static const std::regex pattern(R"(\s*(symbol\s+)?(\w+)\s+(\w+)\s*(\[([^=]*)\])?\s*(=(.*))?)");
  std::smatch parts;
  if (text.size() > kMaxDeclarationLength || !std::regex_match(text, parts, pattern))
    fail("--arg \"{:.80}\": write it as 'int n = 2048' or 'float a[n * n] = random'", text);
  Argument argument{parts[3], &find_type(parts[2].str()), parts[4].matched,
                    std::string(trim(parts[5].str()))};
  if (parts[7].matched) argument.fill = parse_fill(std::string(trim(parts[7].str())), *argument.type);
  reject_caret_power(argument.length, "--arg " + argument.name);
  if (argument.fill.kind != Fill::Kind::file)
    reject_caret_power(argument.fill.text, "--arg " + argument.name, argument.is_array);
  argument.is_symbol = parts[1].matched;
  argument.is_passed = !argument.is_symbol;
  return argument;
}

void add_arguments(Specification& specification, const Flags& flags) {
  std::vector<Argument>& arguments = specification.arguments;
  for (const std::string& text : flags.arguments) {
    const Argument& argument = arguments.emplace_back(parse_argument(text));
    if (argument.is_array) continue;
    const long double value =
        argument.type->load(argument.make(argument.fill, specification.make_argument_scope()).data());
    specification.constants.add(argument.name, argument.type->tolerance > 0
                                                   ? Value{static_cast<double>(value)}
                                                   : Value{static_cast<int64_t>(value)});
  }
  const auto find_array = [&](const std::string& name, std::string_view flag) -> Argument& {
    const auto found = std::ranges::find(arguments, name, &Argument::name);
    if (found == arguments.end() || !found->is_array || !found->is_passed)
      fail("{}: {} is not an array argument", flag, name);
    return *found;
  };
  for (Argument& argument : arguments) {
    if (!flags.outputs.empty() || !flags.expected.empty()) argument.is_compared = false;
    if (flags.tolerance) argument.relative_tolerance = flags.tolerance;
  }
  for (const std::string& name : flags.outputs) find_array(name, "--output").is_compared = true;
  for (const std::string& text : flags.expected) {
    const auto [name, value] = parse_assignment(text, "--expect");
    Argument& argument = find_array(name, "--expect");
    argument.expected = parse_fill(value, *argument.type);
    if (argument.expected->kind != Fill::Kind::file) reject_caret_power(value, "--expect " + name, true);
    argument.is_compared = true;
  }
}

}  // namespace

Scope Specification::make_argument_scope() const {
  Scope scope = constants;
  for (const auto& [name, values] : parameters)
    scope.add(name, values.size() == 1 ? values[0] : Value::make_list(values));
  return scope;
}

LaunchCalculator::LaunchCalculator(const Specification& specification, const Space& space)
    : space_(space), constants_(specification.constants.values) {
  std::vector<std::string> names = specification.constants.names;
  std::ranges::transform(space.get_parameters(), std::back_inserter(names), &Parameter::name);
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    block_.emplace_back(specification.block[axis], names, "the block");
    std::vector<std::string> divisors =
        specification.divisors[axis].value_or(std::vector{specification.block[axis]});
    if (divisors.empty()) divisors.emplace_back("1");
    std::string size = specification.size[axis];
    if (specification.follows_kernel_tuner) {
      const auto truncate_term = [&](std::string& term) {
        truncated_terms_.emplace_back(term, names, "the grid");
        term = format_text("int({})", term);
      };
      truncate_term(size);
      std::ranges::for_each(divisors, truncate_term);
    }
    grid_.emplace_back(format_text("ceil(({}) / (({})))", size, join(divisors, ") * (")), names, "the grid");
  }
  shared_bytes_.emplace(specification.shared_bytes, names, "the shared memory");
}

List LaunchCalculator::get_values(size_t index) const {
  List values = constants_;
  for (size_t i = 0; i < space_.get_parameters().size(); ++i) values.push_back(space_.get_value(index, i));
  return values;
}

bool LaunchCalculator::has_truncated_term(size_t index) const try {
  const List values = get_values(index);
  return std::ranges::any_of(truncated_terms_, [&](const Expression& term) {
    const long double number = term.evaluate(values).to_number();
    return number != std::trunc(number);
  });
} catch (const Error&) {
  return false;  // operator[] reports it as this configuration's failure
}

LaunchConfig LaunchCalculator::operator[](size_t index) const {
  const List values = get_values(index);
  const auto evaluate_count = [&](const Expression& expression) {
    return static_cast<uint64_t>(std::max<int64_t>(0, expression.to_integer(values)));
  };
  LaunchConfig launch{{}, evaluate_count(*shared_bytes_)};
  std::ranges::transform(block_, launch.shape.block.begin(), evaluate_count);
  std::ranges::transform(grid_, launch.shape.grid.begin(), evaluate_count);
  return launch;
}

Specification specify(const fs::path& file, const Flags& flags) {
  const bool is_t1 = has_extension(file, ".json");
  Specification specification = is_t1 ? read_t1(file) : Specification{file};
  if (!is_t1 && flags.size.empty()) fail("--size is required for a kernel file, as in --size 2048x2048");
  if (!flags.kernel.empty()) specification.kernel = flags.kernel;
  if (specification.kernel.empty()) specification.kernel = file.stem();
  reject_caret_power(flags.shared, "--shared");
  for (const std::string& text : flags.constraints) reject_caret_power(text, "--where", true);
  if (!flags.shared.empty()) specification.shared_bytes = flags.shared;
  std::ranges::copy(flags.constraints, std::back_inserter(specification.constraints));
  std::ranges::copy(flags.compiler_options, std::back_inserter(specification.compiler_options));
  for (const std::string& text : flags.parameters) {
    const auto [name, values] = parse_assignment(text, "--param");
    reject_caret_power(values, "--param " + name);
    const Value given = evaluate(values, {}, "--param " + name);
    if (is_t1)
      std::erase_if(specification.parameters, [replaced_name = name](const Parameter& parameter) {
        return parameter.name == replaced_name;
      });
    specification.parameters.push_back({name, given.is_list() ? given.get_list() : List{given}});
  }
  for (const std::string& text : flags.baseline) {
    const auto [name, value] = parse_assignment(text, "--baseline");
    if (!std::ranges::contains(specification.parameters, name, &Parameter::name))
      fail("--baseline: {} is not a parameter", name);
    reject_caret_power(value, "--baseline " + name);
    specification.baseline[name] =
        is_identifier(value) ? Value{value} : evaluate(value, {}, "--baseline " + name);
  }
  if (specification.follows_kernel_tuner) apply_kernel_tuner_conventions(specification);
  if (!flags.block.empty()) specification.block = parse_axes(flags.block, "--block");
  if (!flags.size.empty()) specification.size = parse_axes(flags.size, "--size");
  if (std::regex_match(flags.size, std::regex(R"(\d{1,2}(,\d{3}){1,2})"))) {
    specification.warnings.push_back(
        format_text("--size {} is read as {}, not as one number", flags.size, join(specification.size, "x")));
  }
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    std::optional<std::vector<std::string>>& divisors = specification.divisors[axis];
    // A T1 file with no divisors counts blocks, but --size counts elements, as ProblemSize does with --block.
    const bool counts_elements =
        !flags.size.empty() || (specification.follows_kernel_tuner && !flags.block.empty());
    if (counts_elements && divisors && divisors->empty()) divisors.reset();
    reject_caret_power(flags.divisors[axis], format_text("--grid-div-{}", kAxisNames[axis]));
    if (!flags.divisors[axis].empty()) divisors = split_top_level(flags.divisors[axis]);
  }
  add_arguments(specification, flags);
  return specification;
}

}  // namespace gridfit::sweep
