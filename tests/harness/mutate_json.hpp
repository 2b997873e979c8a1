#pragma once

#include <set>

#include "support/json.hpp"

namespace gridfit::test {

/// Copies of `document` with one node replaced by a value of each type, and copies that are truncated.
inline std::vector<std::string> mutate_json(const Json& document) {
  std::set<std::string> pointers;
  const Json leaves = document.flatten();
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer pointer(leaf.key()); !pointer.empty(); pointer.pop_back())
      pointers.insert(pointer.to_string());
  }
  std::vector<std::string> texts;
  for (const std::string& pointer : pointers) {
    for (const Json& replacement : Json::parse(R"([null, true, -1.5, "", "x", [], [[1]], {}, {"a": 1}])")) {
      Json copy = document;
      copy[Json::json_pointer(pointer)] = replacement;
      texts.push_back(copy.dump());
    }
  }
  const std::string text = document.dump();
  for (size_t length = 0; length < text.size(); length += 23) texts.push_back(text.substr(0, length));
  return texts;
}

}  // namespace gridfit::test
