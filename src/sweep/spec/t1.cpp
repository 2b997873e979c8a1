// Reads T1 files, as Kernel Tuner and KTT write them.
#include <algorithm>
#include <cmath>
#include <regex>

#include "support/error.hpp"
#include "sweep/search/json_input.hpp"
#include "sweep/spec/specification.hpp"

namespace gridfit::sweep {
namespace {

/// A field may hold a number or an expression.
std::string to_expression_text(const Document& json, std::string_view name) {
  if (json.is_structured() || json.is_null()) fail("{} must be a number or text", name);
  if (json.is_boolean()) return json == true ? "1" : "0";
  return json.is_string() ? json.get<std::string>() : json.dump();
}

std::string get_text(const Document& object, const char* name, const char* default_text = nullptr) {
  return default_text != nullptr && get_optional_field(object, name).is_null()
             ? default_text
             : to_expression_text(get_field(object, name), name);
}

std::vector<std::string> get_text_list(const Document& object, const std::string& name) {
  std::vector<std::string> items;
  for (const Document& item : get_optional_field(object, name))
    items.push_back(to_expression_text(item, name));
  return items;
}

Fill read_t1_fill(const Document& json, const fs::path& directory) {
  const std::string kind = get_text(json, "FillType", "Constant");
  if (kind == "Constant") return {Fill::Kind::expression, get_text(json, "FillValue", "0")};
  if (kind == "Random") {
    Fill fill{Fill::Kind::random, get_text(json, "FillValue", "1")};
    if (const std::string seed = get_text(json, "RandomSeed", ""); !seed.empty())
      fill.seed = static_cast<uint32_t>(Expression(seed, {}, "RandomSeed").to_integer({}));
    return fill;
  }
  if (kind == "Generator") return {Fill::Kind::expression, get_text(json, "DataSource")};
  if (kind == "BinaryRaw") return {Fill::Kind::file, directory / get_text(json, "DataSource")};
  fail("the FillType {} is not supported", kind);
}

Argument read_t1_argument(const Document& json, const fs::path& directory) {
  const std::string type = get_text(json, "Type"), memory = get_text(json, "MemoryType");
  if (memory == "Local") fail("the MemoryType Local is not supported; use SharedMemory");
  std::smatch vector;
  const bool is_vector = std::regex_match(type, vector, std::regex("(half|float|double)(2|4|8|16)"));
  Argument argument{get_text(json, "Name", ""), &find_type(is_vector ? vector[1].str() : type),
                    memory != "Scalar"};
  argument.vector_width = is_vector ? std::stoul(vector[2]) : 1;
  if (argument.is_array) argument.length = get_text(json, "Size", memory == "Symbol" ? "1" : "");
  argument.fill = read_t1_fill(json, directory);
  argument.is_passed = memory != "Symbol";
  argument.is_symbol = !argument.is_passed || get_text(json, "MemType", "") == "Constant";
  return argument;
}

/// Kernel Tuner ignores an array's FillValue and a scalar's FillType. It has no integer arrays.
void convert_random_fill(const Argument& argument, Fill& fill) {
  if (fill.kind != Fill::Kind::random) return;
  if (!argument.is_array) {
    fill = {Fill::Kind::expression, fill.text};
  } else if (argument.type->tolerance > 0) {
    fill = {Fill::Kind::normal, "1", fill.seed};
  }
}

/// Kernel Tuner also looks in the working directory and in the parent of the T1 file's directory.
fs::path find_kernel_file(const fs::path& name, const fs::path& directory) {
  for (const fs::path& candidate : {directory / name, name, directory / ".." / name}) {
    if (std::error_code ignored; fs::exists(candidate, ignored)) return candidate;
  }
  return directory / name;
}

void read_references(const Document& kernel, const fs::path& directory, std::vector<Argument>& arguments) {
  for (const Document& reference : get_list_field(kernel, "ReferenceArguments")) {
    const std::string name = get_text(reference, "TargetName");
    const auto target = std::ranges::find(arguments, name, &Argument::name);
    if (target == arguments.end()) fail("the TargetName {} is not an argument", name);
    target->expected = read_t1_fill(reference, directory);
    if (!reference.contains("ValidationThreshold")) continue;
    const auto threshold = static_cast<double>(
        evaluate(get_text(reference, "ValidationThreshold"), {}, "ValidationThreshold").to_number());
    const std::string method = get_text(reference, "ValidationMethod", "SideBySideComparison");
    if (method == "AbsoluteDifference") fail("the ValidationMethod {} is not supported", method);
    target->relative_tolerance = method == "SideBySideComparison" ? 0 : threshold;
    target->absolute_tolerance = method == "SideBySideComparison" ? threshold : 0;
  }
  const bool has_references =
      std::ranges::any_of(arguments, [](const Argument& argument) { return argument.expected.has_value(); });
  for (Argument& argument : arguments) argument.is_compared = !has_references || argument.expected;
}

void read_launch(const Document& kernel, Specification& specification) {
  const std::vector<std::string> problem = get_text_list(kernel, "ProblemSize");
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const std::string name(1, "XYZ"[axis]), divisors = "GridDiv" + name;
    specification.block[axis] = get_text(get_field(kernel, "LocalSize"), name.c_str(), "1");
    // ProblemSize takes precedence: in Kernel Tuner files that have both, GlobalSize is often wrong.
    if (!problem.empty()) {
      if (axis < problem.size()) specification.size[axis] = problem[axis];
      if (kernel.contains(divisors)) specification.divisors[axis] = get_text_list(kernel, divisors);
    } else {
      specification.size[axis] = get_text(get_field(kernel, "GlobalSize"), name.c_str(), "1");
      if (get_text(kernel, "GlobalSizeType", "CUDA") != "OpenCL") specification.divisors[axis].emplace();
    }
  }
  if (problem.size() > kAxisCount) fail("ProblemSize has {} axes; the limit is 3", problem.size());
  specification.follows_kernel_tuner = !problem.empty();
  if (!problem.empty())
    specification.constants.add("ProblemSize", to_value(get_field(kernel, "ProblemSize")));
  specification.shared_bytes = get_text(kernel, "SharedMemory", "0");
}

Specification parse_t1(const Document& document, const fs::path& directory) {
  if (document.contains("cache") || document.contains("results") || document.contains("Results"))
    fail("it holds results, not a T1 specification; pass it with --replay");
  const Document &space = get_field(document, "ConfigurationSpace"),
                 &kernel = get_field(document, "KernelSpecification");
  if (get_text(kernel, "Language") != "CUDA")
    fail("the Language {} is not supported, only CUDA", get_text(kernel, "Language"));
  Specification specification{find_kernel_file(get_text(kernel, "KernelFile"), directory),
                              get_text(kernel, "KernelName"), get_text_list(kernel, "CompilerOptions")};
  std::erase(specification.compiler_options, "");
  for (const Document& parameter : get_list_field(space, "TuningParameters")) {
    const std::string name = get_text(parameter, "Name");
    const Document& values = get_field(parameter, "Values");
    const Value given = values.is_string() ? evaluate(values.get<std::string>(), {}, "the Values of " + name)
                                           : to_value(values);
    if (values.is_null() || values.is_object())
      fail("the Values of {} must be a list or an expression", name);
    const Document& default_value = get_optional_field(parameter, "Default");
    specification.parameters.push_back({name, given.is_list() ? given.get_list() : List{given}});
    for (const Value& value : specification.parameters.back().values) {
      if (value.to_string() == to_value(default_value).to_string() && !default_value.is_null())
        specification.baseline[name] = value;
    }
  }
  for (const Document& condition : get_list_field(space, "Conditions"))
    specification.constraints.push_back(get_text(condition, "Expression"));
  read_launch(kernel, specification);
  for (const Document& argument : get_list_field(kernel, "Arguments"))
    specification.arguments.push_back(read_t1_argument(argument, directory));
  read_references(kernel, directory, specification.arguments);
  if (!specification.follows_kernel_tuner) return specification;
  for (Argument& argument : specification.arguments) {
    convert_random_fill(argument, argument.fill);
    if (argument.expected) convert_random_fill(argument, *argument.expected);
  }
  return specification;
}

}  // namespace

Specification read_t1(const fs::path& file) {
  const std::string contents = read_file(file);
  try {
    return parse_t1(parse_document(contents), file.parent_path());
  } catch (const Error& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

void apply_kernel_tuner_conventions(Specification& specification) {
  // Cache keys contain these expressions, so each is replaced only if its value changes.
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    const std::string name = format_text("block_size_{}", kAxisNames[axis]),
                      default_size = axis == 0 ? "256" : "1";
    std::string& block = specification.block[axis];
    std::optional<std::vector<std::string>>& divisors = specification.divisors[axis];
    const bool has_one_element = specification.size[axis] == "1";
    const auto parameter = std::ranges::find(specification.parameters, name, &Parameter::name);
    if (parameter != specification.parameters.end()) {
      if (parameter->values.size() != 1 || parameter->values[0].to_string() != block) block = name;
      if (divisors && divisors->empty() && !has_one_element && parameter->values != List{{int64_t{1}}})
        divisors.reset();
      continue;
    }
    if (block != name && block != default_size) {
      specification.warnings.push_back(format_text(
          "LocalSize.{} sets the block to {}; Kernel Tuner would use {}, as {} is not a parameter",
          "XYZ"[axis], block, default_size, name));
    }
    const bool is_one_thread = block == "1" || (axis > 0 && block == name);
    if (!divisors && !is_one_thread && !has_one_element) divisors.emplace();
  }
  const Scope scope = specification.make_argument_scope();
  for (Argument& argument : specification.arguments) {
    if (argument.length.empty()) continue;
    const Value length = evaluate(argument.length, scope, "the Size of " + argument.name);
    if (!length.is_list() && !length.is_string() && length.to_number() != std::trunc(length.to_number()))
      argument.length = format_text("int({})", argument.length);
  }
}

}  // namespace gridfit::sweep
