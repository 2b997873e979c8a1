#include "runtime/state/declaration.hpp"

#include <utility>

#include "support/direct_mapped_cache.hpp"

namespace gridfit::runtime {
namespace {

struct Declaration {
  Shape shape;
  PlanRequest request;
};

std::optional<Declaration>& get_declaration() {
  return DirectMappedCache<std::optional<Declaration>, 1>::get_entry(0);
}

}  // namespace

void declare_launch(const Shape& shape, const PlanRequest& request) { get_declaration() = {shape, request}; }

std::optional<PlanRequest> take_declaration(const Shape& shape) {
  const std::optional<Declaration> latest = std::exchange(get_declaration(), std::nullopt);
  return latest && latest->shape == shape ? std::optional(latest->request) : std::nullopt;
}

}  // namespace gridfit::runtime
