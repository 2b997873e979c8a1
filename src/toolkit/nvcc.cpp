#include "toolkit/nvcc.hpp"

#include <unistd.h>

#include "support/error.hpp"
#include "support/text.hpp"
#include "toolkit/tools.hpp"

namespace gridfit::toolkit {
namespace {

bool accepts_host_compiler(const fs::path& compiler) {
  return access(compiler.c_str(), X_OK) == 0 &&
         run_command({{find_tool("nvcc"), "-ccbin", compiler, "-E", "-x", "cu", "/dev/null"}}).status == 0;
}

fs::path find_host_compiler() {
  const std::string search_path = get_environment_variable("PATH");
  for (const std::string_view name : split(GRIDFIT_HOST_COMPILERS, ':')) {
    for (const std::string_view directory : split(search_path, ':')) {
      if (fs::path compiler = fs::absolute(directory) / name; accepts_host_compiler(compiler))
        return compiler;
    }
  }
  fail(
      "{} accepts none of the host compilers on PATH: install one of GCC 11 to 15, or set NVCC_CCBIN to its "
      "g++",
      find_tool("nvcc").string());
}

}  // namespace

std::string run_nvcc(std::vector<std::string> arguments, const fs::path& working_directory,
                     const fs::path& compiler) {
  try {
    return run_tool(compiler, arguments, working_directory);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (!message.contains("unsupported GNU version") && !message.contains("unsupported clang version")) throw;
  }
  static const fs::path host_compiler = find_host_compiler();
  // nvcc takes the last -ccbin.
  arguments.insert(arguments.end(), {"-ccbin", host_compiler});
  return run_tool(compiler, arguments, working_directory);
}

void extract_targets(CompileFlags& flags) {
  const std::vector<std::string> words = std::exchange(flags.arguments, {});
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string name = word->substr(0, word->find('='));
    if (!is_one_of(name,
                   {"-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code"})) {
      flags.arguments.push_back(*word);
      continue;
    }
    if (name == *word && word + 1 != words.end()) ++word;
    for (const std::string_view part : split(*word, ',')) {
      if (const size_t start = part.rfind('_'); start != std::string_view::npos) {
        if (const auto target = Architecture::find_in(format_text("sm{}", part.substr(start))))
          flags.targets.push_back(*target);
      }
    }
  }
}

FatbinContents compile_source(const fs::path& source, unsigned architecture, const CompileFlags& flags,
                              const std::string& instance) {
  const TemporaryDirectory directory;
  // nvcc passes file names through a shell, so it gets a name of ours that includes the user's.
  const std::string path = fs::absolute(source);
  if (path.find_first_of("\"\n") != std::string::npos)
    fail("nvcc cannot read a file whose path has a quotation mark or a line break: {}", path);
  write_file(directory / "source.cu",
             format_text("#include \"{}\"\n{}", path,
                         instance.empty() ? "" : format_text("auto* gridfit_instance = &{};\n", instance)));
  Architecture target{architecture};
  for (const Architecture& own : flags.targets) {
    if (!own.suffix.empty() && own.runs_on(architecture) && (target.suffix.empty() || own > target))
      target = own;
  }
  for (bool is_relocatable = false;;) {
    std::vector<std::string> arguments = flags.arguments;
    // -arch=sm_90a would also compile portable PTX, which rejects the instructions that need the suffix.
    for (const char* kind : {"sm", "compute"})
      arguments.push_back(
          format_text("-gencode=arch=compute_{0}{1},code={2}_{0}{1}", target.number, target.suffix, kind));
    arguments.insert(arguments.end(),
                     {"-fatbin", "-lineinfo", "-w", directory / "source.cu", "-o", directory / "image"});
    if (is_relocatable) arguments.emplace_back("-rdc=true");
    try {
      run_nvcc(arguments, flags.directory);
      break;
    } catch (const Error& error) {
      const std::string_view message = error.what();
      if (message.contains("Unsupported gpu architecture"))
        fail("{} cannot compile for {}; use a CUDA toolkit that can, or another --gpu",
             find_tool("nvcc").string(), target.name());
      if (!message.contains("Unresolved extern") || std::exchange(is_relocatable, true)) throw;
    }
  }
  return extract_file(directory / "image");
}

FatbinContents recompile_with_ptx(const CompileCommand& command, const Architecture& virtual_architecture) {
  const TemporaryDirectory directory;
  // The other targets stay, because symbols can depend on __CUDA_ARCH_LIST__, as Thrust's do.
  std::vector<std::string> arguments = command.arguments;
  const std::string target = virtual_architecture.name().substr(3);
  for (size_t i = 0; i < arguments.size(); ++i) {
    // `native` means the GPUs that are visible now, which need not be those of the build.
    if (is_one_of(arguments[i], {"-arch", "--gpu-architecture"}) && i + 1 < arguments.size() &&
        arguments[i + 1] == "native") {
      arguments[i] += "=native";
      arguments.erase(arguments.begin() + static_cast<std::ptrdiff_t>(i) + 1);
    }
    if (is_one_of(arguments[i], {"-arch=native", "--gpu-architecture=native"}))
      arguments[i] = format_text("-gencode=arch=compute_{0},code=sm_{0}", target);
  }
  arguments.insert(arguments.end(), {format_text("-gencode=arch=compute_{0},code=compute_{0}", target),
                                     "-fatbin", "-x", "cu", command.source, "-o", directory / "image"});
  run_nvcc(arguments, command.directory, find_on_path(command.compiler).value_or("nvcc"));
  return extract_file(directory / "image");
}

}  // namespace gridfit::toolkit
