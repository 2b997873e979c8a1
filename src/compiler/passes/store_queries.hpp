// Queries about store nodes that several passes share.
#pragma once

#include "compiler/ir/build_bitwise.hpp"
#include "compiler/ir/program.hpp"

namespace gridfit::compiler {

/// Whether `store` is a store that runs whenever `other`, a node of the same region, does.
inline bool is_covering_store(const ValueTable& values, const Node& store, const Node& other) {
  return store.kind == Node::Kind::store &&
         (values.is_true(store.condition) || store.condition == other.condition);
}

/// The results that a load of the same bytes would have.
inline std::vector<ValueId> get_stored_words(ValueTable& values, const Node& store) {
  const std::span words = std::span(store.inputs).subspan(1);
  if (store.bytes < 4) return {extract_element(values, words, 0, store.bytes)};
  return {words.begin(), words.end()};
}

}  // namespace gridfit::compiler
