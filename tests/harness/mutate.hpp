#pragma once

#include <random>
#include <string>

#include "support/subprocess.hpp"

namespace gridfit::test {

/// GRIDFIT_FUZZ_ROUNDS sets the number of inputs in each fuzz test.
inline uint64_t get_fuzz_round_count() {
  const std::string rounds = get_environment_variable("GRIDFIT_FUZZ_ROUNDS");
  return rounds.empty() ? 2000 : std::stoul(rounds);
}

/// The text with a few bytes or pieces replaced, erased or inserted.
inline std::string mutate(std::string text, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (uint64_t edits = 1 + random() % 3; edits > 0 && text.size() > 1; --edits) {
    const size_t at = random() % text.size();
    const size_t length = 1 + random() % (random() % 2 == 0 ? 2 : 40);
    const std::string piece = text.substr(random() % text.size(), length);
    const size_t digit = text.find_first_of("0123456789", at);
    switch (random() % 5) {
      case 0: text[at] = static_cast<char>(random()); break;
      case 1: text.erase(at, length); break;
      case 2: text.insert(at, piece); break;
      case 3: text.replace(at, length, piece); break;
      default: text[digit != std::string::npos ? digit : at] = static_cast<char>('0' + random() % 10);
    }
  }
  return text;
}

}  // namespace gridfit::test
