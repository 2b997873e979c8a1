#include "report/kernel_names.hpp"

#include <algorithm>
#include <map>

#include "report/table.hpp"
#include "support/format.hpp"
#include "support/text.hpp"

namespace gridfit::report {
namespace {

constexpr size_t kMaxNameLength = 60;
constexpr std::string_view kOpeningBrackets = "<([";
constexpr std::string_view kClosingBrackets = ">)]";

std::string remove_substring(std::string text, std::string_view part) {
  for (size_t index = 0; (index = text.find(part, index)) != std::string::npos;)
    text.erase(index, part.size());
  return text;
}

/// Removes template arguments, parameter lists and ABI tags.
std::string remove_brackets(std::string_view name) {
  std::string text;
  int depth = 0;
  for (const char character : name) {
    if (kOpeningBrackets.contains(character)) ++depth;
    if (depth == 0) text += character;
    if (kClosingBrackets.contains(character) && depth > 0) --depth;
  }
  return text;
}

std::string get_unqualified_name(std::string_view name) {
  const size_t separator = name.rfind("::");
  return std::string(separator == std::string_view::npos ? name : name.substr(separator + 2));
}

/// The whole template argument or parameter that has the character at `index`, which is in no bracket of it.
std::string_view get_enclosing_argument(std::string_view name, size_t index) {
  size_t start = index;
  for (int depth = 0; start > 0; --start) {
    depth +=
        int{kClosingBrackets.contains(name[start - 1])} - int{kOpeningBrackets.contains(name[start - 1])};
    if (depth < 0 || (depth == 0 && name[start - 1] == ',')) break;
  }
  size_t end = index;
  for (int depth = 0; end < name.size(); ++end) {
    depth += int{kOpeningBrackets.contains(name[end])} - int{kClosingBrackets.contains(name[end])};
    if (depth < 0 || (depth == 0 && name[end] == ',')) break;
  }
  return trim(name.substr(start, end - start));
}

/// The qualified names in the template arguments of `name`.
std::vector<std::string> list_argument_names(const std::string& name) {
  std::string arguments = name.substr(std::min(name.find('<'), name.size()));
  std::ranges::replace_if(
      arguments, [](char character) { return std::string_view("<>(),*&[]").contains(character); }, ' ');
  const std::vector<std::string_view> words = split(arguments, ' ');
  return {words.begin(), words.end()};
}

bool is_cccl_name(std::string_view name) {
  return is_one_of(name.substr(0, name.find("::")), {"thrust", "cub", "cuda", "std"}) && name.contains("::");
}

/// Such as `cub::for_each` or `thrust::UniqueAgent`.
std::string get_cccl_algorithm(const std::string& name) {
  const std::string qualified = remove_brackets(name);
  std::string algorithm = get_unqualified_name(qualified);
  const std::vector<std::string> arguments = list_argument_names(name);
  if (algorithm == "_kernel_agent" && !arguments.empty()) algorithm = get_unqualified_name(arguments[0]);
  if (is_one_of(algorithm, {"static_kernel", "dynamic_kernel"}))
    algorithm = get_unqualified_name(qualified.substr(0, qualified.rfind("::")));
  return format_text("{}::{}", name.substr(0, name.find("::")), algorithm);
}

/// The first of the user's types among the template arguments, or else Thrust's own functor.
std::string find_cccl_functor(const std::string& name) {
  const std::vector<std::string> arguments = list_argument_names(name);
  for (const std::string& argument : arguments) {
    const bool is_builtin =
        is_one_of(argument, {"void", "bool", "char", "short", "int", "long", "float", "double", "signed",
                             "unsigned", "const", "volatile", "true", "false"});
    if (!is_builtin && !is_cccl_name(argument) && !std::string_view(":-0123456789").contains(argument[0]))
      return get_unqualified_name(argument);
  }
  for (const std::string& argument : arguments) {
    if (!argument.ends_with("::functor")) continue;
    const std::string algorithm = get_unqualified_name(argument.substr(0, argument.rfind("::")));
    return algorithm.substr(std::min(algorithm.find_first_not_of('_'), algorithm.size()));
  }
  return "";
}

/// `index` is that of the first lambda in `name`. A wrapper's own lambda would have it as a template
/// argument.
std::string shorten_lambda_name(const std::string& name, size_t index) {
  std::string lambda = remove_brackets(get_enclosing_argument(name, index));
  for (const std::string_view noise : {" const", "::operator", "{", "}"})
    lambda = remove_substring(lambda, noise);
  const std::string kernel =
      is_cccl_name(name) ? get_cccl_algorithm(name) : get_unqualified_name(remove_brackets(name));
  if (std::string both = format_text("{} in {}", lambda, kernel); both.size() <= kMaxNameLength) return both;
  // The outer namespaces say least.
  while (lambda.size() > kMaxNameLength && lambda.find("::") < lambda.rfind("::", lambda.find("lambda#")))
    lambda.erase(0, lambda.find("::") + 2);
  return lambda;
}

std::string remove_qualifiers(std::string name) {
  for (size_t separator = 0; (separator = name.find("::")) != std::string::npos;) {
    const size_t start = name.find_last_of("<>(), ", separator) + 1;
    name.erase(start, separator + 2 - start);
  }
  return name;
}

std::string shorten_by_origin(const std::string& name) {
  if (const size_t lambda = name.find("::{lambda("); lambda != std::string::npos)
    return shorten_lambda_name(name, lambda);
  if (name.contains("[abi:v")) {
    // Numba's tags hold a serial number and the compiler's flags.
    std::string function = remove_brackets(name);
    for (const std::string_view noise : {"cudapy::", "__main__::", "_3clocals_3e::"})
      function = remove_substring(function, noise);
    return function;
  }
  if (is_cccl_name(name)) {
    const std::string functor = find_cccl_functor(name);
    return get_cccl_algorithm(name) + (functor.empty() ? "" : format_text("<{}>", functor));
  }
  return name.size() <= kMaxNameLength ? name : remove_qualifiers(name);
}

}  // namespace

std::string shorten_kernel_name(const std::string& name) {
  return make_printable(shorten_by_origin(remove_substring(name, "(anonymous namespace)::")), kMaxNameLength);
}

void assign_short_names(std::vector<Kernel>& kernels) {
  std::map<std::string, std::vector<Kernel*>> by_name;
  for (Kernel& kernel : kernels) {
    kernel.short_name = shorten_kernel_name(kernel.name);
    by_name[kernel.short_name].push_back(&kernel);
  }
  for (auto& [name, namesakes] : by_name) {
    if (namesakes.size() == 1) continue;
    std::ranges::stable_sort(namesakes, {}, &Kernel::symbol);
    for (size_t i = 0; i < namesakes.size(); ++i) namesakes[i]->short_name += format_text(" [{}]", i + 1);
  }
}

std::string get_short_source_line(const Kernel& kernel) {
  return make_printable(std::string_view(kernel.source_line).substr(kernel.source_line.rfind('/') + 1));
}

}  // namespace gridfit::report
