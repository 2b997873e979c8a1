#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gridfit {

/// XXH3-128 of `bytes`, as 32 hexadecimal digits. Stored in tuning files, so it must never change.
std::string hash_content(std::string_view bytes);

/// Spreads keys, such as aligned addresses, over a small table.
constexpr uint64_t top_hash_bits(uint64_t key, unsigned bits) {
  return key * 0x9E3779B97F4A7C15 >> (64 - bits);
}

}  // namespace gridfit
