#include "compiler/frontend/memory_attributes.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "support/text.hpp"

namespace gridfit::compiler {
namespace {

// In the order of AddressSpace and of CacheOperator.
constexpr std::array<std::string_view, 5> kSpaceModifiers{"", "global", "local", "param", "shared"};
constexpr std::array<std::string_view, 7> kCacheModifiers{"", "ca", "cg", "cs", "lu", "wb", "wt"};

}  // namespace

MemoryAttributes decode_memory_attributes(const Instruction& instruction) {
  MemoryAttributes attributes;
  const bool is_atomic = is_one_of(instruction.name(), {"atom", "red"});
  if (is_atomic) attributes.atomic = instruction.has("add") ? AtomicOperator::add : AtomicOperator::other;
  for (const std::string_view modifier : instruction.get_modifiers()) {
    const auto* cache = std::ranges::find(kCacheModifiers, modifier);
    attributes.is_read_only |= is_one_of(modifier, {"nc", "const"});
    attributes.is_volatile |= modifier == "volatile";
    attributes.has_l1_eviction_hint |= modifier.starts_with("L1::");
    if (is_one_of(modifier, {"global", "const"})) {
      attributes.space = AddressSpace::global;
    } else if (modifier == "local") {
      attributes.space = AddressSpace::local;
    } else if (modifier.starts_with("shared")) {
      attributes.space = AddressSpace::shared;
    } else if (modifier.starts_with("param")) {
      attributes.space = AddressSpace::parameter;
    } else if (cache != kCacheModifiers.end()) {
      attributes.cache = static_cast<CacheOperator>(cache - kCacheModifiers.begin());
    } else if (!is_atomic && !Type::parse(modifier) &&
               !is_one_of(modifier, {"nc", "weak", "volatile", "v2", "v4", "v8"})) {
      attributes.hints += "." + std::string(modifier);
    }
  }
  return attributes;
}

std::string format_modifiers(const MemoryAttributes& attributes) {
  std::string text = attributes.is_volatile ? ".volatile" : "";
  for (const std::string_view modifier : {kSpaceModifiers.at(std::to_underlying(attributes.space)),
                                          kCacheModifiers.at(std::to_underlying(attributes.cache))}) {
    if (!modifier.empty()) text += "." + std::string(modifier);
  }
  return text + (attributes.is_read_only ? ".nc" : "") + attributes.hints;
}

}  // namespace gridfit::compiler
