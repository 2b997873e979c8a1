#include "runtime/state/launch_call.hpp"

namespace gridfit::runtime {

std::optional<std::span<void* const>> unpack_arguments(const LaunchCall& launch,
                                                       std::span<const Parameter> parameters,
                                                       ArgumentPointers& storage) {
  if (launch.extra == nullptr) {
    if (launch.arguments == nullptr && !parameters.empty()) return std::nullopt;
    return std::span<void* const>(launch.arguments, parameters.size());
  }
  char* buffer = nullptr;
  size_t size = 0;
  for (void** option = launch.extra; *option != CU_LAUNCH_PARAM_END; option += 2) {
    if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<char*>(option[1]);
    } else if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE && option[1] != nullptr) {
      size = *static_cast<size_t*>(option[1]);
    } else {
      return std::nullopt;
    }
  }
  if (launch.arguments != nullptr || buffer == nullptr || parameters.size() > storage.size())
    return std::nullopt;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].offset + parameters[i].bytes > size) return std::nullopt;
    storage[i] = buffer + parameters[i].offset;
  }
  return std::span<void* const>(storage.data(), parameters.size());
}

void apply_attributes(std::span<const CUlaunchAttribute> attributes, LaunchCall& launch) {
  for (const auto& [id, padding, value] : attributes) {
    const char* pass_through_reason = "is launched with attributes that a variant would not keep";
    if (id == CU_LAUNCH_ATTRIBUTE_IGNORE) pass_through_reason = nullptr;
    if (id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      pass_through_reason = value.cooperative != 0 ? kCooperative : nullptr;
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      pass_through_reason =
          value.programmaticStreamSerializationAllowed != 0 ? "is a programmatic dependent launch" : nullptr;
    }
    if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      pass_through_reason = kInClusters;
      launch.cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
    }
    if (launch.pass_through_reason == nullptr || pass_through_reason == kCooperative)
      launch.pass_through_reason = pass_through_reason;
  }
}

}  // namespace gridfit::runtime
