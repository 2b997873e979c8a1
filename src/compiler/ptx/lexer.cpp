#include "compiler/ptx/lexer.hpp"

#include <algorithm>
#include <charconv>

#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }
bool continues_name(char c) { return starts_name(c) || is_digit(c); }

}  // namespace

Lexer::Lexer(std::string_view source) : source_(source), consumed_end_(source.data()) {
  if (source_.starts_with("\xEF\xBB\xBF")) offset_ = 3;
  scan_token();
}

Token Lexer::next() {
  if (lookahead_.kind == Token::Kind::end) reject("another token");
  const Token token = lookahead_;
  consumed_end_ = token.text.data() + token.text.size();
  scan_token();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!lookahead_.is(text)) return false;
  next();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) reject(format_text("'{}'", text));
}

void Lexer::skip_line() {
  while (lookahead_.kind != Token::Kind::end &&
         std::find(consumed_end_, lookahead_.text.data(), '\n') == lookahead_.text.data()) {
    next();
  }
}

std::string_view Lexer::get_text_since(const Token& first) const {
  return {first.text.data(), std::max(first.text.data(), consumed_end_)};
}

void Lexer::reject(std::string_view expected) const {
  const auto line = 1 + std::count(source_.data(), lookahead_.text.data(), '\n');
  if (lookahead_.kind == Token::Kind::end)
    fail("PTX line {}: expected {}, but the text ends", line, expected);
  fail("PTX line {}: expected {}, found '{}'", line, expected, lookahead_.text.substr(0, 40));
}

void Lexer::skip_whitespace() {
  const auto skip_past = [&](std::string_view closer) {
    const size_t found = source_.find(closer, offset_ + 2);
    offset_ = found == std::string_view::npos ? source_.size() : found + closer.size();
  };
  while (offset_ < source_.size()) {
    if (static_cast<unsigned char>(peek_character()) <= ' ') {
      ++offset_;
    } else if (peek_character() == '/' && (peek_character(1) == '/' || peek_character(1) == '*')) {
      skip_past(peek_character(1) == '/' ? "\n" : "*/");
    } else {
      return;
    }
  }
}

void Lexer::scan_token() {
  skip_whitespace();
  const size_t start = offset_;
  Token::Kind kind = Token::Kind::punctuation;
  if (offset_ >= source_.size()) {
    kind = Token::Kind::end;
  } else if (starts_name(peek_character()) ||
             (peek_character() == '%' && continues_name(peek_character(1)))) {
    kind = Token::Kind::word;
    for (++offset_; continues_name(peek_character()) || peek_character() == '.' ||
                    (peek_character() == ':' && peek_character(1) == ':');)
      offset_ += peek_character() == ':' ? 2 : 1;
  } else if (peek_character() == '.' && starts_name(peek_character(1))) {
    kind = Token::Kind::directive;
    for (++offset_; continues_name(peek_character());) ++offset_;
  } else if (is_digit(peek_character())) {
    kind = Token::Kind::number;
    const bool decimal = !starts_name(peek_character(1)) || peek_character(1) == 'e';
    const auto in_exponent = [&] {
      return decimal && (peek_character() == '-' || peek_character() == '+') && source_[offset_ - 1] == 'e';
    };
    for (++offset_; continues_name(peek_character()) || peek_character() == '.' || in_exponent();) ++offset_;
  } else if (peek_character() == '"') {
    kind = Token::Kind::string;
    for (++offset_; offset_ < source_.size() && peek_character() != '"';)
      offset_ += peek_character() == '\\' ? 2 : 1;
    offset_ = std::min(offset_ + 1, source_.size());
  } else {
    offset_ +=
        is_one_of(source_.substr(offset_, 2), {"<<", ">>", "<=", ">=", "==", "!=", "&&", "||"}) ? 2 : 1;
  }
  lookahead_ = {kind, source_.substr(start, offset_ - start)};
}

std::string decode_string(std::string_view token) {
  constexpr std::string_view kEscapeLetters = "abfnrtv";
  constexpr std::string_view kEscapeValues = "\a\b\f\n\r\t\v";
  const std::string_view text = token.substr(1, token.size() - 2);
  std::string bytes;
  for (size_t i = 0; i < text.size();) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      bytes += text[i++];
      continue;
    }
    const std::string_view escape = text.substr(i + 1, 3);
    unsigned octal = 0;
    const auto digit_count =
        std::from_chars(escape.data(), escape.data() + escape.size(), octal, 8).ptr - escape.data();
    const size_t letter = kEscapeLetters.find(escape[0]);
    const char character = letter != std::string_view::npos ? kEscapeValues[letter] : escape[0];
    bytes += digit_count > 0 ? static_cast<char>(octal) : character;
    i += 1 + std::max<size_t>(digit_count, 1);
  }
  return bytes;
}

}  // namespace gridfit::compiler
