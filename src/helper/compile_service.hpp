// The helper process's side of RemoteKernel.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "kernel_source/image_source.hpp"
#include "support/channel.hpp"
#include "toolkit/assembler_pool.hpp"

namespace gridfit::helper {

/// Safe to use from any thread.
class CompileService {
 public:
  /// `recompiler` may be null.
  explicit CompileService(kernel_source::Recompiler* recompiler) : recompiler_(recompiler) {}

  Json handle_request(const Json& request, const Channel& channel);

 private:
  struct Image {
    std::mutex mutex;
    std::string recorded_ptx;  ///< if a process compiled this cubin at run time
    std::optional<kernel_source::ImageSource> source;
  };
  struct Kernel {
    std::string symbol;
    kernel_source::Source source;
    std::string architecture;  ///< that variants are assembled for
    std::atomic<std::shared_ptr<const compiler::StructuredKernel>> explicit_kernel;
  };

  void record_ptx(const Json& request);
  Json analyze(const Json& request, const Channel& channel);
  Json compile(const Kernel& kernel, const Json& request, const Channel& channel);

  kernel_source::Recompiler* recompiler_;
  std::mutex mutex_;
  std::map<std::string, Image> images_;
  std::map<std::string, Kernel> kernels_;
  toolkit::AssemblerPool assemblers_;
};

}  // namespace gridfit::helper
