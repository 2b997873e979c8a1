#pragma once

#include <array>
#include <chrono>
#include <functional>

#include "gpu/handles.hpp"
#include "gpu/test_data.hpp"

namespace gridfit::gpu {

/// The context is lost: work faulted or does not end.
class Crash : public Error {
 public:
  Crash(const std::string& message, bool is_hang) : Error(message), is_hang_(is_hang) {}
  bool is_hang() const { return is_hang_; }

 private:
  bool is_hang_;
};

/// A stream of gridfit's own, with the kernels of helpers.cu. Calls only queue work unless they return data.
class WorkStream {
 public:
  WorkStream();

  CUstream get_handle() const { return stream_.get(); }
  const Gpu& get_device() const { return device_; }

  /// Waiting for longer than this counts as a hang.
  void set_timeout(std::chrono::milliseconds timeout) { timeout_ = timeout; }
  /// The handler runs before a Crash is thrown, and so before any destructor can block on a hung kernel.
  void set_crash_handler(std::function<void(const Crash&)> handler) { crash_handler_ = std::move(handler); }
  bool has_crashed() const { return has_crashed_; }
  /// Throws Crash.
  void synchronize() const;

  void copy(CUdeviceptr destination, CUdeviceptr source, uint64_t bytes) const;
  void clear(const AddressRange& range) const;
  void fill(const AddressRange& range, const DataRecipe& recipe) const;
  void upload(CUdeviceptr destination, const void* source, uint64_t bytes) const;
  void download(void* destination, CUdeviceptr source, uint64_t bytes) const;

  CUfunction find_helper(const char* name) const { return find_function(helpers_, name); }
  template <class... Arguments>
  void launch_helper(const char* name, const Shape& shape, Arguments... arguments) const {
    std::array<void*, sizeof...(arguments)> pointers{&arguments...};
    check(launch(find_helper(name), shape, 0, get_handle(), pointers.data()), "launch a helper kernel");
  }
  /// For a helper kernel with a grid-stride loop.
  Shape get_filling_shape() const { return {{uint64_t{device_.sms} * 16, 1, 1}, {256, 1, 1}}; }

 private:
  [[noreturn]] void report_crash(const Crash& crash) const;

  Gpu device_;
  Stream stream_;
  Module helpers_;
  std::function<void(const Crash&)> crash_handler_;
  std::chrono::milliseconds timeout_ = std::chrono::minutes(10);
  mutable bool has_crashed_ = false;
};

}  // namespace gridfit::gpu
