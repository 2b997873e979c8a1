#pragma once

#include "gpu/work_stream.hpp"
#include "hardware/legality.hpp"
#include "tuner/replay/request.hpp"
#include "variant/variant_config.hpp"

namespace gridfit::tuner {

/// A copy of a launch's arguments that can be changed.
class LaunchArguments {
 public:
  explicit LaunchArguments(const LaunchRequest& request);
  LaunchArguments(const LaunchArguments& other);
  LaunchArguments(LaunchArguments&&) = default;
  LaunchArguments& operator=(const LaunchArguments&) = delete;
  LaunchArguments& operator=(LaunchArguments&&) = default;
  ~LaunchArguments() = default;

  uint64_t read(const ArgumentField& field) const {
    return static_cast<uint64_t>(field.read(pointers_.data()));
  }
  void write(const ArgumentField& field, uint64_t value) {
    field.write(pointers_.data(), static_cast<int64_t>(value));
  }
  const std::vector<void*>& get_pointers() const { return pointers_; }

 private:
  std::vector<std::vector<char>> bytes_;
  std::vector<void*> pointers_;
};

/// Loaded code and how to launch it.
struct Launchable {
  CUfunction rewritten = nullptr;  ///< null for the original code
  LaunchGeometry geometry;
  std::optional<LaunchConfig> declared{};  ///< replaces the geometry
};

/// Launches a kernel or its variants on gridfit's stream.
class Launcher {
 public:
  Launcher(const LaunchRequest& request, std::vector<uint64_t> variables, const gpu::WorkStream& stream)
      : request_(request), variables_(std::move(variables)), stream_(stream) {}

  Launchable get_original() const { return {nullptr, {request_.shape.block}}; }
  /// For a variant with one logical thread in each physical one.
  Launchable wrap_uncoarsened(CUfunction variant, uint64_t shared_bytes) const;

  /// Runs the logical threads of `shape`. Throws Skip if the variant's grid would be illegal.
  void launch(const Launchable& launchable, const Shape& shape, const LaunchArguments& arguments,
              uint64_t probe_table = 0) const;

 private:
  const LaunchRequest& request_;
  std::vector<uint64_t> variables_;
  const gpu::WorkStream& stream_;
};

}  // namespace gridfit::tuner
