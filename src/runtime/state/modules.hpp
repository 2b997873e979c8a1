// Which image each kernel was loaded from.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "gpu/handles.hpp"
#include "tuning_file/image_matcher.hpp"

namespace gridfit::runtime {

class Image {
 public:
  /// With `is_preserved`, the program keeps the bytes while the module is loaded. Otherwise they are copied,
  /// or only hashed if they are more than `max_copy_bytes`.
  Image(const void* image, bool is_preserved, size_t max_copy_bytes);

  const std::vector<std::string_view>& get_files() const { return files_; }
  const tuning_file::ImageMatcher& get_matcher() const { return *matcher_; }

 private:
  std::vector<std::string_view> files_;
  std::vector<std::string> copies_;
  std::optional<tuning_file::ImageMatcher> matcher_;
};

struct Parameter {
  size_t offset = 0;
  size_t bytes = 0;
};

/// What a launch's handle stands for, in the current context.
struct LoadedKernel {
  std::string symbol;
  std::shared_ptr<const Image> image;  ///< null if gridfit did not see it being loaded
  CUkernel kernel = nullptr;
  CUfunction module_function = nullptr;
  CUlibrary library = nullptr;
  CUmodule module = nullptr;

  TuningKey get_key(const Gpu& gpu) const;
  /// Whether the entry is for this kernel's code, on any GPU.
  bool has_code_of(const TuningEntry& entry) const;
  /// Loads the code if that has not happened yet.
  CUfunction load_function() const;
  std::vector<Parameter> get_parameters(size_t count) const;
  AddressRange find_variable(const std::string& name) const;
};

/// CUDA_FORCE_PTX_JIT makes the driver ignore machine code.
bool is_jit_forced();

/// TuningEntry::jit_driver for this process.
std::string get_jit_driver(bool is_jit_compiled);

/// Whether the entry is for this kind of GPU.
bool is_for_gpu(const TuningEntry& entry, const Gpu& gpu);

/// Why the entry's rewritten variants need `tune` again, or null. Completes "it ...".
const char* find_stale_reason(const TuningEntry& entry);

/// Thread-safe. A handle is a module or a library.
class Modules {
 public:
  void add(const void* handle, std::shared_ptr<const Image> image);
  /// A library's module in one context.
  void add_view(const void* view, const void* of);
  void add_kernel(const std::string& symbol, CUkernel kernel, CUlibrary library);
  void remove(const void* handle);

  LoadedKernel identify(CUfunction handle) const;

 private:
  const void* find_library(const LoadedKernel& function) const;

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, CUkernel>, CUlibrary> kernels_;
  std::map<const void*, std::shared_ptr<const Image>> images_;
  std::map<const void*, const void*> views_;
};

}  // namespace gridfit::runtime
