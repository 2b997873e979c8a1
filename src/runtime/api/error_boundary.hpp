#pragma once

#include <array>
#include <cstdio>
#include <exception>

#include "support/direct_mapped_cache.hpp"

namespace gridfit::runtime {

/// Runs `action`, and turns what it throws into a message for the header to throw.
template <class Action>
const char* translate_exceptions(Action action) {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    auto& message = DirectMappedCache<std::array<char, 1024>, 1>::get_entry(0);
    std::snprintf(message.data(), message.size(), "gridfit: %s", error.what());
    return message.data();
  }
}

}  // namespace gridfit::runtime
