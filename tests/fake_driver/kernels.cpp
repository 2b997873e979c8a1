// Modules and launches. An image is PTX text, a fat binary with
// uncompressed PTX, gridfit's helper kernels, or a cubin whose PTX is in the file FAKE_DRIVER_CUBIN_PTX.
#include "fake_driver/kernels.hpp"

#include <algorithm>
#include <cstring>

#include "compiler/frontend/cfg.hpp"
#include "gpu/test_data.hpp"
#include "support/subprocess.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/fatbin.hpp"

struct CUmod_st {
  std::optional<gridfit::compiler::Module> ptx;  ///< empty for the helper kernels
  std::map<std::string, CUfunc_st> functions;
};

namespace gridfit::fake {
namespace {

constexpr uint64_t kStepsPerLaunch = 100;

const std::map<std::string, std::vector<size_t>> kHelperParameterBytes{
    {"pause_for", {8}},
    {"set_deadline", {8, 8}},
    {"fill_data", {8, 8, sizeof(gpu::DataRecipe)}},
    {"compare_bits", {8, 8, 8, 8}}};

/// The host's version of src/gpu/helpers.cu.
void run_helper_kernel(const std::string& name, void* const* arguments) {
  test::Interpreter& interpreter = get_device().interpreter;
  const auto get_word = [&](size_t index) { return *static_cast<const uint64_t*>(arguments[index]); };
  if (name == "set_deadline")
    *reinterpret_cast<uint64_t*>(get_word(0)) = interpreter.step_count + get_word(1);
  if (name == "fill_data" && get_word(0) < get_word(1)) {
    const uint64_t begin = get_word(0);
    const uint64_t end = get_word(1);
    interpreter.access(end - 1, 1);
    char* bytes = interpreter.access(begin, 1);
    for (uint64_t address = begin; address < end; address = address / 8 * 8 + 8) {
      const uint64_t word =
          generate_word(*static_cast<const gpu::DataRecipe*>(arguments[2]), address / 8 * 8) >>
          8 * (address % 8);
      std::memcpy(bytes + (address - begin), &word, std::min(8 - address % 8, end - address));
    }
  }
  if (name == "compare_bits" &&
      std::memcmp(interpreter.access(get_word(0), 1), interpreter.access(get_word(1), 1), get_word(2)) != 0)
    *reinterpret_cast<unsigned*>(get_word(3)) = static_cast<unsigned>(gpu::Difference::values);
}

Shape get_shape(const CUDA_KERNEL_NODE_PARAMS& parameters) {
  return {{parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ},
          {parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ}};
}

}  // namespace

KernelLaunch::KernelLaunch(const CUDA_KERNEL_NODE_PARAMS& parameters) : parameters_(parameters) {
  const CUfunc_st& function = *parameters.func;
  require_live_kernel();
  require(is_legal(get_shape(parameters), 1024) &&
          std::cmp_less_equal(parameters.sharedMemBytes, function.max_dynamic_shared_bytes));
  require(parameters.kernelParams != nullptr || function.parameter_bytes.empty());
  for (size_t i = 0; i < function.parameter_bytes.size(); ++i)
    arguments_->values.emplace_back(static_cast<const char*>(parameters.kernelParams[i]),
                                    function.parameter_bytes[i]);
  for (std::string& value : arguments_->values) arguments_->pointers.push_back(value.data());
  parameters_.kernelParams = arguments_->pointers.data();
}

void KernelLaunch::require_live_kernel() const {
  require(parameters_.func->context_id == get_device().context_id, CUDA_ERROR_INVALID_HANDLE);
}

void KernelLaunch::operator()() const {
  Device& device = get_device();
  const CUfunc_st& function = *parameters_.func;
  device.interpreter.step_count += kStepsPerLaunch;
  device.stack_limit = std::max(device.stack_limit, static_cast<uint64_t>(function.local_bytes));
  if (const std::optional<compiler::Module>& ptx = function.module->ptx) {
    device.interpreter.launch(*ptx, function.name, get_shape(parameters_), parameters_.kernelParams,
                              parameters_.sharedMemBytes);
  } else {
    run_helper_kernel(function.name, parameters_.kernelParams);
  }
}

extern "C" {

/// As on a GPU, this waits for all running kernels.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return run_call([&] {
    get_device().synchronize_all();
    const std::string bytes = toolkit::is_elf(image)
                                  ? read_file(get_environment_variable("FAKE_DRIVER_CUBIN_PTX"))
                                  : std::string(toolkit::split_image(image).at(0));
    // With -lineinfo, the cubin before it has a fragmented copy of the PTX.
    const size_t start = bytes.rfind(".version ");
    require(start != std::string_view::npos || bytes.contains("pause_for") ||
                bytes.starts_with("\x50\xED\x55\xBA"),
            CUDA_ERROR_INVALID_IMAGE);
    auto loaded = std::make_unique<CUmod_st>();
    if (start != std::string_view::npos && !bytes.contains("pause_for"))
      loaded->ptx = compiler::parse_module(bytes.substr(start, bytes.find('\0', start) - start));
    *module = loaded.release();
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return run_call([&] {
    get_device().synchronize_all();
    delete module;
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return run_call([&] {
    CUfunc_st created{module, name};
    if (module->ptx) {
      const compiler::Function* kernel = module->ptx->find_function(name);
      require(kernel != nullptr, CUDA_ERROR_NOT_FOUND);
      for (const compiler::Variable& parameter : kernel->parameters)
        created.parameter_bytes.push_back(parameter.get_byte_count());
      if (!module->functions.contains(name)) {
        for (const compiler::Variable& local : compiler::build_cfg(*module->ptx, *kernel).locals)
          created.local_bytes += static_cast<int>(local.get_byte_count());
      }
    } else {
      created.parameter_bytes = kHelperParameterBytes.at(name);
    }
    *function = &module->functions.try_emplace(name, created).first->second;
  });
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return run_call([&] {
    const compiler::Variable* variable = module->ptx ? module->ptx->find_variable(name) : nullptr;
    require(variable != nullptr, CUDA_ERROR_NOT_FOUND);
    *address = get_device().interpreter.variable(*variable);
    if (bytes != nullptr) *bytes = variable->get_byte_count();
  });
}

CUresult cuFuncLoad(CUfunction /*function*/) { return CUDA_SUCCESS; }
CUresult cuFuncGetName(const char** name, CUfunction function) {
  return run_call([&] { *name = function->name.c_str(); });
}
CUresult cuFuncGetModule(CUmodule* module, CUfunction function) {
  return run_call([&] { *module = function->module; });
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  return run_call([&] {
    require(get_setting("FAKE_CUDA_NO_PARAMETERS", 0) == 0 && index < function->parameter_bytes.size());
    *offset = *bytes = 0;
    for (size_t i = 0; i <= index; ++i) {
      const size_t alignment = std::min<size_t>(function->parameter_bytes.at(i), 8);
      *offset = ceil_div(*offset + *bytes, alignment) * alignment;
      *bytes = function->parameter_bytes[i];
    }
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  const std::map<CUfunction_attribute, int> values{
      {CU_FUNC_ATTRIBUTE_NUM_REGS, 32},
      {CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_FUNC_ATTRIBUTE_PTX_VERSION, 90},
      {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, function->local_bytes},
      {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function->max_dynamic_shared_bytes}};
  return run_call([&] { *value = values.contains(attribute) ? values.at(attribute) : 0; });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return run_call([&] {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    function->max_dynamic_shared_bytes = value;
  });
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* count, CUfunction /*function*/, int block_size,
                                                     size_t /*shared_bytes*/) {
  return run_call([&] { *count = std::min(32, 2048 / block_size); });
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                        unsigned y, unsigned z, unsigned shared_bytes, CUstream stream, void** arguments,
                        void** /*extra*/) {
  return run_call([&] {
    require_context();
    const KernelLaunch launch({function, grid_x, grid_y, grid_z, x, y, z, shared_bytes, arguments});
    CUgraph capture = get_device().resolve_stream(stream)->capture;
    capture != nullptr ? add_captured_launch(capture, launch) : void(get_device().enqueue(stream, launch));
  });
}

}  // extern "C"
}  // namespace gridfit::fake
