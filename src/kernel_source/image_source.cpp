#include "kernel_source/image_source.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/cubin_source.hpp"

namespace gridfit::kernel_source {
namespace {

/// The driver takes the newest cubin that runs on the GPU, and one for this very GPU before a portable one.
const toolkit::CodeObject* find_running_cubin(const toolkit::FatbinContents& contents, unsigned gpu) {
  const toolkit::CodeObject* best = nullptr;
  for (const toolkit::CodeObject& cubin : contents.cubins) {
    if (cubin.architecture.runs_on(gpu) && (best == nullptr || cubin.architecture > best->architecture))
      best = &cubin;
  }
  return best;
}

}  // namespace

std::optional<toolkit::ToolkitVersion> Source::get_toolkit_version() const {
  if (cubin != nullptr) return toolkit::ToolkitVersion::read_from_cubin(cubin->bytes);
  // PTX ISA 9.n comes with CUDA 13.n.
  if (!module.version.starts_with("9.")) return std::nullopt;
  return toolkit::ToolkitVersion{"13" + module.version.substr(1)};
}

ImageSource::ImageSource(const std::vector<std::string_view>& files, Recompiler* recompiler,
                         const std::string& recorded_ptx)
    : recompiler_(recompiler), is_lone_cubin_(files.size() == 1 && toolkit::is_cubin(files[0])) {
  for (const std::string_view file : files) {
    const toolkit::FatbinContents& contents = files_.emplace_back(
        is_lone_cubin_ ? toolkit::pair_with_ptx(file, recorded_ptx) : toolkit::extract_image(file));
    if (recompiler != nullptr && contents.ptx.empty()) unextracted_files_.emplace(files_.size() - 1, file);
  }
}

std::optional<Source> ImageSource::load_kernel(const std::string& symbol, const toolkit::CodeObject& ptx,
                                               const toolkit::CodeObject* cubin) {
  if (!ptx.bytes.contains(symbol)) return std::nullopt;
  if (!modules_.contains(&ptx)) modules_[&ptx] = compiler::parse_module(ptx.bytes);
  if (modules_[&ptx].find_function(symbol) == nullptr) return std::nullopt;
  compiler::Module module = compiler::extract_kernel(modules_[&ptx], symbol);
  return Source{compiler::analyze_kernel(module, symbol), std::move(module), &ptx, cubin};
}

Source ImageSource::recompile_kernel(const std::string& symbol, const LoadTarget& target) {
  if (!recompiler_->may_define(symbol))
    fail<Unsupported>(
        "has no PTX for the code that runs, and is in no object file of the compilation database");
  for (auto& [index, bytes] : std::exchange(unextracted_files_, {})) {
    if (toolkit::is_cubin(bytes)) {
      const toolkit::Architecture architecture = toolkit::Architecture::read_from_cubin(bytes);
      files_[index].cubins = {{architecture, std::move(bytes)}};
    } else {
      const TemporaryDirectory directory;
      write_file(directory / "image", bytes);
      files_[index].cubins = toolkit::extract_file(directory / "image").cubins;
    }
  }
  // With -rdc, the linked file is first, and only those after it are what nvcc compiled.
  for (size_t index = files_.size() > 1 ? 1 : 0; index < files_.size(); ++index) {
    const toolkit::CodeObject* cubin = find_running_cubin(files_[index], target.architecture);
    if (cubin == nullptr || !toolkit::find_machine_code(cubin->bytes, symbol)) continue;
    const toolkit::CodeObject& ptx =
        recompiler_->find_ptx(symbol, *cubin, {target.virtual_architecture, cubin->architecture.suffix});
    if (std::optional<Source> source = load_kernel(symbol, ptx, cubin)) return std::move(*source);
  }
  fail<Unsupported>(
      "has no PTX for the code that runs, and no cubin for sm_{} to compare a recompilation with",
      target.architecture);
}

Source ImageSource::find(const std::string& symbol, const LoadTarget& target) {
  for (const toolkit::FatbinContents& contents : files_) {
    const toolkit::CodeObject* cubin =
        target.forces_jit ? nullptr : find_running_cubin(contents, target.architecture);
    std::vector<const toolkit::CodeObject*> texts;
    for (const toolkit::CodeObject& ptx : contents.ptx) texts.push_back(&ptx);
    // The driver compiles the most specific PTX that it can.
    std::ranges::stable_sort(texts, std::greater{}, &toolkit::CodeObject::architecture);
    for (const toolkit::CodeObject* text : texts) {
      const toolkit::CodeObject& ptx = *text;
      // PTX for another architecture may have come through other `__CUDA_ARCH__` branches.
      if (ptx.architecture.number != target.virtual_architecture ||
          !ptx.architecture.compiles_for(target.architecture))
        continue;
      if (cubin != nullptr && cubin->architecture.suffix != ptx.architecture.suffix) continue;
      if (std::optional<Source> source = load_kernel(symbol, ptx, cubin)) return std::move(*source);
    }
  }
  Source none;
  none.analysis.reason = format_text(
      "has no PTX for the code that runs: tune with -p compile_commands.json, or build with -arch=sm_{0} or "
      "CMAKE_CUDA_ARCHITECTURES={0}",
      target.architecture);
  if (is_lone_cubin_)
    none.analysis.reason =
        "has no PTX for the code that runs: compile its cubin with -lineinfo, or tune with the cache that it "
        "came from turned off";
  try {
    if (recompiler_ != nullptr && !target.forces_jit) return recompile_kernel(symbol, target);
  } catch (const Unsupported& error) {
    none.analysis.reason = error.what();
  }
  return none;
}

void check_ptxas_version(const Source& source, const toolkit::Assembler& assembler) {
  const std::optional<toolkit::ToolkitVersion> expected = source.get_toolkit_version();
  const std::optional<toolkit::ToolkitVersion> installed = assembler.get_version();
  if (expected && installed && !expected->accepts(*installed))
    fail<Unsupported>("needs ptxas {}, which built it, but {} is installed; {}", expected->get_name(),
                      installed->get_name(), expected->get_installation_advice());
}

compiler::Module get_explicit_module(const Source& source, const toolkit::Assembler& assembler,
                                     const AssembleFunction& jit_compile, Deadline deadline) {
  const std::string& name = source.analysis.kernel.name;
  const auto check_deadline = [&] {
    if (Clock::now() > deadline) fail<TimeoutError>("the rounding guard passed its deadline");
  };
  const AssembleFunction assemble = [&](const std::string& text) {
    check_deadline();
    if (source.cubin == nullptr) return jit_compile(text);
    return assembler.assemble(text, source.cubin->architecture.name(), source.ptx->options, deadline);
  };
  // The driver's compiler writes no line table, but ptxas mostly makes the same choices.
  const AssembleFunction assemble_with_lines = [&](const std::string& text) {
    check_deadline();
    std::vector<std::string> options = source.ptx->options;
    options.emplace_back("-lineinfo");
    const toolkit::CodeObject& target = source.cubin != nullptr ? *source.cubin : *source.ptx;
    try {
      return assembler.assemble(text, target.architecture.name(), options, deadline);
    } catch (const Error&) {
      check_deadline();
      return std::string();
    }
  };
  const auto is_same = [&](std::string_view cubin, std::string_view other_cubin) {
    return has_same_code(source.module, name, cubin, other_cubin);
  };

  std::string reference;
  try {
    reference = assemble(compiler::print(source.module));
  } catch (const Error&) {
    check_deadline();
    if (source.cubin != nullptr) check_ptxas_version(source, assembler);
    throw;
  }
  // Alone, a kernel may be laid out differently than among the others, so the whole module gets a chance too.
  if (source.cubin != nullptr && !is_same(reference, source.cubin->bytes) &&
      !is_same(assemble(source.ptx->bytes), source.cubin->bytes)) {
    check_ptxas_version(source, assembler);
    fail<Unsupported>(
        "has machine code that its PTX does not assemble to: it was built with ptxas options that are not "
        "recorded, or by another build of ptxas");
  }
  using compiler::Module;
  return compiler::solve_contraction(
      source.module,
      {[&](const Module& module) { return is_same(assemble(print(module)), reference); },
       [&](const Module& module) { return read_machine_operations(module, name, assemble_with_lines); },
       [&](const Module& module) { return assemble_scaled_products(module, assemble).has_value(); }});
}

compiler::StructuredKernel make_contraction_explicit(const Source& source,
                                                     const toolkit::Assembler& assembler,
                                                     const AssembleFunction& jit_compile, Deadline deadline) {
  return compiler::lower_kernel(get_explicit_module(source, assembler, jit_compile, deadline),
                                source.analysis.kernel.name);
}

}  // namespace gridfit::kernel_source
