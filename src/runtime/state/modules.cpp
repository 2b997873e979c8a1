#include "runtime/state/modules.hpp"

#include "support/subprocess.hpp"
#include "toolkit/fatbin.hpp"
#include "variant/abi.hpp"

namespace gridfit::runtime {

using gpu::check;
using gpu::get_driver;

Image::Image(const void* image, bool is_preserved, size_t max_copy_bytes)
    : files_(toolkit::split_image(image)) {
  const bool is_temporary = !is_preserved && !toolkit::is_embedded(image);
  if (is_temporary && files_.at(0).size() <= max_copy_bytes) {
    copies_.assign(files_.begin(), files_.end());
    files_.assign(copies_.begin(), copies_.end());
  }
  // Of code linked with -rdc, the first file is all that runs.
  matcher_.emplace(files_.at(0));
  if (!is_temporary || !copies_.empty()) return;
  matcher_->release_image();
  files_.clear();
}

TuningKey LoadedKernel::get_key(const Gpu& gpu) const {
  return {symbol, image ? image->get_matcher().get_image_hash() : "",
          toolkit::Architecture{gpu.architecture}.name(), gpu.sms};
}

bool LoadedKernel::has_code_of(const TuningEntry& entry) const {
  return entry.key.symbol == symbol && image && image->get_matcher().matches(entry, !is_jit_forced());
}

CUfunction LoadedKernel::load_function() const {
  CUfunction function = module_function;
  if (function == nullptr) check(get_driver().cuKernelGetFunction(&function, kernel), "load a kernel");
  check(get_driver().cuFuncLoad(function), "load a kernel");
  return function;
}

std::vector<Parameter> LoadedKernel::get_parameters(size_t count) const {
  std::vector<Parameter> found(count);
  CUfunction loaded = load_function();
  for (size_t i = 0; i < count; ++i)
    check(get_driver().cuFuncGetParamInfo(loaded, i, &found[i].offset, &found[i].bytes), "query a kernel");
  return found;
}

AddressRange LoadedKernel::find_variable(const std::string& name) const {
  CUdeviceptr address = 0;
  size_t bytes = 0;
  CUresult status = library != nullptr
                        ? get_driver().cuLibraryGetGlobal(&address, &bytes, library, name.c_str())
                        : get_driver().cuModuleGetGlobal(&address, &bytes, module, name.c_str());
  if (status != CUDA_SUCCESS && library != nullptr)
    status = get_driver().cuLibraryGetManaged(&address, &bytes, library, name.c_str());
  check(status, "find the variable " + name);
  return {address, bytes};
}

bool is_jit_forced() { return get_environment_variable("CUDA_FORCE_PTX_JIT") == "1"; }

std::string get_jit_driver(bool is_jit_compiled) {
  if (is_jit_forced()) return gpu::get_driver_release() + " forced";
  return is_jit_compiled ? gpu::get_driver_release() : "";
}

bool is_for_gpu(const TuningEntry& entry, const Gpu& gpu) {
  return entry.key.architecture == toolkit::Architecture{gpu.architecture}.name() && entry.key.sms == gpu.sms;
}

const char* find_stale_reason(const TuningEntry& entry) {
  if (entry.compiler_revision != variant_abi::kCompilerRevision)
    return "was tuned by another version of gridfit";
  if (entry.jit_driver != get_jit_driver(!entry.jit_driver.empty()))
    return "was tuned with another driver or CUDA_FORCE_PTX_JIT setting, which decide how its PTX is rounded";
  return nullptr;
}

void Modules::add(const void* handle, std::shared_ptr<const Image> image) {
  const std::lock_guard lock(mutex_);
  views_.erase(handle);
  images_.erase(handle);
  if (image) images_[handle] = std::move(image);
}

void Modules::add_view(const void* view, const void* of) {
  const std::lock_guard lock(mutex_);
  images_.erase(view);
  views_[view] = of;
}

void Modules::add_kernel(const std::string& symbol, CUkernel kernel, CUlibrary library) {
  const std::lock_guard lock(mutex_);
  kernels_[{symbol, kernel}] = library;
}

/// The driver has no call that leads from a function back to its library.
const void* Modules::find_library(const LoadedKernel& function) const {
  if (const auto view = views_.find(function.module); view != views_.end()) return view->second;
  for (auto known = kernels_.lower_bound({function.symbol, nullptr});
       known != kernels_.end() && known->first.first == function.symbol; ++known) {
    CUfunction own = nullptr;
    get_driver().cuKernelGetFunction(&own, known->first.second);
    if (own == function.module_function) return known->second;
  }
  return nullptr;
}

void Modules::remove(const void* handle) {
  const std::lock_guard lock(mutex_);
  std::erase_if(kernels_, [&](const auto& kernel) { return kernel.second == handle; });
  images_.erase(handle);
  std::erase_if(views_, [&](const auto& view) { return view.second == handle; });
}

LoadedKernel Modules::identify(CUfunction handle) const {
  LoadedKernel found;
  const char* name = nullptr;
  auto* const as_kernel = reinterpret_cast<CUkernel>(handle);
  if (get_driver().cuKernelGetLibrary(&found.library, as_kernel) == CUDA_SUCCESS) {
    found.kernel = as_kernel;
    check(get_driver().cuKernelGetName(&name, as_kernel), "name a kernel");
  } else {
    found.library = nullptr;
    found.module_function = handle;
    check(get_driver().cuFuncGetModule(&found.module, handle), "find a kernel's module");
    check(get_driver().cuFuncGetName(&name, handle), "name a kernel");
  }
  found.symbol = name != nullptr ? name : "";

  const std::lock_guard lock(mutex_);
  const void* owner = found.library != nullptr ? static_cast<const void*>(found.library) : found.module;
  if (found.library == nullptr && !images_.contains(owner)) owner = find_library(found);
  if (const auto image = images_.find(owner); image != images_.end()) found.image = image->second;
  return found;
}

}  // namespace gridfit::runtime
