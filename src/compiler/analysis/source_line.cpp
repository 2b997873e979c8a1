#include "compiler/analysis/source_line.hpp"

#include <charconv>
#include <set>

#include "compiler/ptx/source_line.hpp"
#include "support/format.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

constexpr std::string_view kLambdaMarker = "::{lambda(";

/// The string at `label` in the section `.debug_str`, which spells it as `.b8` lists.
std::string find_debug_string(const Module& module, std::string_view label) {
  const std::string definition = std::string(label) + ":";
  std::string text;
  for (const auto& item : module.items) {
    const auto* section = std::get_if<Directive>(&item);
    const size_t start = section != nullptr ? section->text.find(definition) : std::string::npos;
    if (start == std::string::npos) continue;
    Lexer lexer(std::string_view(section->text).substr(start + definition.size()));
    while (lexer.peek().kind != Token::Kind::end) {
      const Token token = lexer.next();
      if (token.is(".b8") || token.is(",")) continue;
      int byte = 0;
      std::from_chars(token.text.data(), token.text.data() + token.text.size(), byte);
      if (byte == 0) return text;
      text += static_cast<char>(byte);
    }
  }
  return text;
}

/// Whether `function` is the call operator of a lambda that is a template argument of `kernel_name`.
bool is_lambda_argument(const std::string& function, const std::string& kernel_name) {
  const size_t call = function.rfind("}::operator()");
  // The rest of a wrapper's name may mention the lambda too, as a template argument or a parameter.
  return call != std::string::npos && function.find(kLambdaMarker) == function.rfind(kLambdaMarker, call) &&
         kernel_name.contains(std::string_view(function).substr(0, call + 1));
}

}  // namespace

std::string find_source_line(const Module& module, const Function& kernel) {
  const std::string kernel_name = demangle_name(kernel.name);
  const bool has_lambda = kernel_name.contains(kLambdaMarker);
  std::vector<std::string_view> found;
  std::set<std::string_view> checked_labels;
  for (const Statement& statement : kernel.body) {
    // .loc FILE LINE COLUMN, function_name LABEL, inlined_at ...
    const std::vector<std::string_view> location = get_directive_tokens(statement, ".loc");
    if (location.size() < 3) continue;
    const bool is_lambda =
        has_lambda && location.size() > 6 && checked_labels.insert(location[6]).second &&
        is_lambda_argument(demangle_name(find_debug_string(module, location[6])), kernel_name);
    if (found.empty() || is_lambda) found = location;
    if (!has_lambda || is_lambda) break;
  }
  return found.empty() ? "" : format_location(module, found);
}

}  // namespace gridfit::compiler
