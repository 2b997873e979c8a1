#pragma once

#include <string>
#include <string_view>

namespace gridfit::compiler {

struct Token {
  enum class Kind { word, directive, number, string, punctuation, end };
  Kind kind = Kind::end;
  std::string_view text;

  bool is(std::string_view other) const { return text == other; }
};

/// Splits PTX into tokens that point into the source. An opcode with its modifiers is one word.
class Lexer {
 public:
  explicit Lexer(std::string_view source);

  const Token& peek() const { return lookahead_; }
  Token next();
  /// Consumes the next token if it has this text.
  bool accept(std::string_view text);
  /// Consumes the next token, which must have this text.
  void expect(std::string_view text);
  /// Consumes the rest of the last token's line.
  void skip_line();
  /// The source from `first` to the end of the last token consumed.
  std::string_view get_text_since(const Token& first) const;

  [[noreturn]] void reject(std::string_view expected) const;

 private:
  void skip_whitespace();
  void scan_token();
  char peek_character(size_t offset = 0) const {
    return offset_ + offset < source_.size() ? source_[offset_ + offset] : '\0';
  }

  std::string_view source_;
  size_t offset_ = 0;
  Token lookahead_;
  const char* consumed_end_ = nullptr;
};

/// The bytes of a string token, without its quotation marks and with its C escape sequences decoded.
std::string decode_string(std::string_view token);

}  // namespace gridfit::compiler
