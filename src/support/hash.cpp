#include "support/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/format.hpp"

namespace gridfit {

std::string hash_content(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return format_text("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace gridfit
