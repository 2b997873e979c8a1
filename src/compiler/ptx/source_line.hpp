#pragma once

#include "compiler/ptx/ast.hpp"
#include "compiler/ptx/lexer.hpp"

namespace gridfit::compiler {

/// Empty unless `item` is the directive `name`.
template <class Item>
std::vector<std::string_view> get_directive_tokens(const Item& item, std::string_view name) {
  std::vector<std::string_view> tokens;
  const auto* directive = std::get_if<Directive>(&item);
  if (directive == nullptr || !directive->text.starts_with(name)) return tokens;
  for (Lexer lexer(directive->text); lexer.peek().kind != Token::Kind::end;)
    tokens.push_back(lexer.next().text);
  return tokens;
}

/// "file:line" for the tokens of a `.loc` directive, or "" if the module does not name its file.
std::string format_location(const Module& module, const std::vector<std::string_view>& location);

/// The "file:line" of the statement at `index` in `function`, or "" if the PTX has no line information.
std::string get_source_line(const Module& module, const Function& function, size_t index);

}  // namespace gridfit::compiler
