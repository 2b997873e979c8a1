#include "sweep/worker/kernel_compiler.hpp"

#include <dlfcn.h>
#include <nvrtc.h>

#include <regex>

#include "support/error.hpp"
#include "support/subprocess.hpp"
#include "support/text.hpp"
#include "sweep/worker/target_options.hpp"
#include "toolkit/nvcc.hpp"
#include "toolkit/tools.hpp"

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define NVRTC(name) reinterpret_cast<decltype(&name)>(find_nvrtc_symbol(#name))

namespace gridfit::sweep {
namespace {

fs::path get_toolkit_root() { return fs::canonical(toolkit::find_tool("nvcc")).parent_path().parent_path(); }

void* find_nvrtc_symbol(const char* name) {
  static void* const library = [] {
    void* found = nullptr;
    for (const fs::path& directory : {get_toolkit_root() / "lib64", get_toolkit_root() / "lib", fs::path()}) {
      if (found == nullptr) found = dlopen((directory / "libnvrtc.so.13").c_str(), RTLD_NOW);
    }
    return found;
  }();
  if (library == nullptr)
    fail("cannot load NVRTC (libnvrtc.so.13) from {} or the library path", get_toolkit_root().string());
  return dlsym(library, name);
}

std::vector<std::string> make_compiler_options(const Source& source, unsigned architecture) {
  std::vector<std::string> options = replace_target_options(source.options, architecture);
  options.insert(options.end() - 1, "-I" + fs::absolute(source.file).parent_path().string());
  return options;
}

}  // namespace

std::string definitions(const Space& space, size_t index) {
  std::string text;
  for (size_t i = 0; i < space.get_parameters().size(); ++i) {
    const std::string &name = space.get_parameters()[i].name, value = space.get_value(index, i).to_string();
    text += is_unroll_factor(name) ? format_text("constexpr int {} = {};\n", name, value)
                                   : format_text("#define {} {}\n", name, value);
  }
  return text;
}

Source configure_source(const Specification& specification, std::string code, const Space& space,
                        size_t index, const Shape& shape) {
  if (code.starts_with("\xEF\xBB\xBF")) code.erase(0, 3);
  Source source{"#define kernel_tuner 1\n" + definitions(space, index), specification.kernel,
                specification.file, specification.compiler_options};
  for (unsigned axis = 0; axis < kAxisCount; ++axis) {
    for (const auto& [name, size] : {std::pair{"block", shape.block[axis]}, {"grid", shape.grid[axis]}}) {
      source.text += format_text("#ifndef {0}_size_{1}\n#define {0}_size_{1} {2}\n#endif\n", name,
                                 kAxisNames[axis], size);
    }
  }
  for (size_t i = 0; i < space.get_parameters().size(); ++i) {
    const std::string &name = space.get_parameters()[i].name, value = space.get_value(index, i).to_string();
    if (source.kernel.contains(name))
      source.kernel = std::regex_replace(source.kernel, std::regex(format_text(R"(\b{}\b)", name)), value);
    if (is_unroll_factor(name) && value == "0")
      code = std::regex_replace(code, std::regex(format_text(R"(#pragma[ \t]+unroll[ \t]+{}\b)", name)), "");
  }
  source.text += "#line 1\n" + code + "\n";
  return source;
}

Binary compile_with_nvrtc(const Source& source, unsigned architecture) {
  std::vector<std::string> options = make_compiler_options(source, architecture);
  for (const char* directory : {"include", "include/cccl"})
    options.push_back("-I" + (get_toolkit_root() / directory).string());
  nvrtcProgram program = nullptr;
  if (NVRTC(nvrtcCreateProgram)(&program, source.text.c_str(), source.file.c_str(), 0, nullptr, nullptr) !=
      NVRTC_SUCCESS)
    fail("nvrtcCreateProgram failed for {}", source.file);
  const std::unique_ptr<nvrtcProgram, nvrtcResult (*)(nvrtcProgram*)> owner(&program,
                                                                            NVRTC(nvrtcDestroyProgram));
  const auto read_output = [&](auto get_size, auto get) {
    size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    get(program, bytes.data());
    return bytes;
  };
  NVRTC(nvrtcAddNameExpression)(program, source.kernel.c_str());
  const char* symbol = nullptr;
  if (NVRTC(nvrtcCompileProgram)(program, static_cast<int>(options.size()),
                                 make_exec_array(options).data()) != NVRTC_SUCCESS ||
      NVRTC(nvrtcGetLoweredName)(program, source.kernel.c_str(), &symbol) != NVRTC_SUCCESS) {
    const std::string log = read_output(NVRTC(nvrtcGetProgramLogSize), NVRTC(nvrtcGetProgramLog));
    fail("{}", trim(log.substr(0, log.find('\0'))));
  }
  return {read_output(NVRTC(nvrtcGetCUBINSize), NVRTC(nvrtcGetCUBIN)), symbol};
}

Binary compile_with_nvcc(const Source& source, unsigned architecture) {
  const TemporaryDirectory directory;
  // Taking the address instantiates a template, and puts its symbol in the PTX.
  write_file(directory / "kernel.cu",
             format_text("{}__device__ auto* gridfit_kernel = &{};\n", source.text, source.kernel));
  std::vector<std::string> options = make_compiler_options(source, architecture);
  options.insert(options.end(), {"-w", "-cubin", "--keep", "--keep-dir", directory.path(),
                                 directory / "kernel.cu", "-o", directory / "out.cubin"});
  toolkit::run_nvcc(options);
  const std::string ptx = read_file(directory / "kernel.ptx");
  std::smatch found;
  if (!std::regex_search(ptx, found, std::regex(R"(gridfit_kernel = ([\w$]+))")))
    fail("{} is not a kernel", source.kernel);
  return {read_file(directory / "out.cubin"), found[1]};
}

}  // namespace gridfit::sweep
