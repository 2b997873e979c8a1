#include "kernel_source/input_file.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "compiler/analysis/access_patterns.hpp"
#include "compiler/ptx/lexer.hpp"
#include "support/parallel.hpp"
#include "support/text.hpp"
#include "toolkit/cubin.hpp"
#include "toolkit/ptxas.hpp"

namespace gridfit::kernel_source {
namespace {

using advice::KernelInfo;
using toolkit::CodeObject;

constexpr uintmax_t kMaxTextBytes = uintmax_t{1} << 30;
/// The oldest that CUDA 13 compiles for.
constexpr unsigned kOldestArchitecture = 75;

std::string first_bytes(const fs::path& file) {
  std::string bytes(1 << 16, '\0');
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail("cannot read {}: {}", file.string(), std::generic_category().message(errno));
  bytes.resize(
      static_cast<size_t>(stream.read(bytes.data(), static_cast<std::streamsize>(bytes.size())).gcount()));
  return bytes;
}

/// The modules in PTX text, which may end in NUL or be the output of `cuobjdump -ptx`.
std::vector<std::string> split_ptx_modules(std::string text) {
  text.erase(text.find_last_not_of(std::string_view("\0 \r\n", 4)) + 1);
  if (compiler::Lexer(text).peek().is(".version") || !text.contains("Fatbin ptx code:")) return {text};
  std::vector<std::string> modules;
  for (size_t start = text.find("\n.version"); start != std::string::npos;) {
    const size_t end = std::min(text.find("\nFatbin ", start), text.find("\nmember ", start));
    modules.push_back(text.substr(start, end - start));
    start = text.find("\n.version", end);
  }
  return modules;
}

/// Assembles PTX as the driver would when the program starts.
std::string assemble_for_gpu(const CodeObject& ptx, compiler::Module module, const Gpu& gpu) {
  constexpr std::string_view kVersionPrefix = "current version is '";
  const std::string target = toolkit::Architecture{gpu.architecture, ptx.architecture.suffix}.name();
  const std::string version = module.version;
  std::vector<std::string> options = ptx.options;
  while (true) {
    try {
      return toolkit::Assembler().assemble(module.version == version ? ptx.bytes : print(module), target,
                                           options);
    } catch (const Error& error) {
      const std::string_view message = error.what();
      const size_t prefix = message.find(kVersionPrefix);
      if (prefix != std::string_view::npos && module.version == version) {
        // Most PTX uses nothing of the version that it declares.
        const std::string_view rest = message.substr(prefix + kVersionPrefix.size());
        module.version = rest.substr(0, rest.find('\''));
        if (module.version == version) throw;
      } else if (message.contains("Unresolved extern") && !std::ranges::contains(options, "-c")) {
        options.emplace_back("-c");
      } else if (module.version != version) {
        // PTX ISA 9.n comes with CUDA 13.n.
        fail("the PTX has version {}, and this toolkit reads up to {}; it needs {}. {}", version,
             module.version,
             version.starts_with("9.") ? "CUDA 13" + version.substr(1) + " or later" : "a newer CUDA toolkit",
             message);
      } else {
        throw;
      }
    }
  }
}

std::optional<toolkit::FatbinContents> read_compiled(const fs::path& file) {
  if (fs::is_directory(file))
    fail("{} is a directory; give a source file, PTX, a cubin, an object, a library or an executable",
         file.string());
  const std::string start = first_bytes(file);
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF"))
    fail("{} is saved as UTF-16, which CUDA's tools cannot read; save it as UTF-8", file.string());
  if (toolkit::is_cubin(start)) {
    std::string cubin = read_file(file);
    const toolkit::Architecture architecture = toolkit::Architecture::read_from_cubin(cubin);
    return toolkit::FatbinContents{{}, {{architecture, std::move(cubin)}}};
  }
  const std::string_view text_start = trim(std::string_view(start).substr(0, start.find('\0')));
  const compiler::Token first_token = compiler::Lexer(text_start).peek();
  if (first_token.is("{") || file.extension() == ".json")
    fail(
        "{} is JSON, not device code; `gridfit show --tuning` lists a tuning file, and `gridfit sweep` takes "
        "a T1 "
        "file",
        file.string());
  const bool is_ptx = first_token.is(".version") || ((first_token.is("Fatbin") || first_token.is("member")) &&
                                                     text_start.contains("Fatbin "));
  if ((start.contains('\0') && !is_ptx) || start.starts_with("!<arch>")) {
    try {
      return toolkit::extract_file(file);
    } catch (const Error& error) {
      if (!std::string_view(error.what()).contains("does not contain device code")) throw;
      fail("{} has no kernels: there is no CUDA device code in it", file.string());
    }
  }
  if (fs::file_size(file) > kMaxTextBytes) fail("{} is over the limit of 1 GiB", file.string());
  if (!is_ptx && file.extension() != ".ptx") return std::nullopt;
  toolkit::FatbinContents contents;
  for (const std::string& text : split_ptx_modules(read_file(file))) {
    const compiler::Module module = compiler::parse_module(text);
    const auto architecture = toolkit::Architecture::find_in(module.target);
    if (!architecture) fail("{} names no architecture in its .target", file.string());
    contents.ptx.push_back({*architecture, print(module)});
  }
  return contents;
}

/// The usable pieces, with the ones that the driver prefers last.
template <class IsUsable>
std::vector<const CodeObject*> usable(const std::vector<CodeObject>& pieces, IsUsable is_usable) {
  std::vector<const CodeObject*> found;
  for (const CodeObject& piece : pieces) {
    if (is_usable(piece.architecture)) found.push_back(&piece);
  }
  std::ranges::stable_sort(found, {}, &CodeObject::architecture);
  return found;
}

std::string remove_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

std::set<std::string> list_kernel_symbols(const toolkit::FatbinContents& contents) {
  std::set<std::string> symbols;
  for (const CodeObject& cubin : contents.cubins) {
    for (const auto& [symbol, resources] : toolkit::read_kernel_resources(cubin.bytes))
      symbols.insert(symbol);
  }
  return symbols;
}

std::vector<KernelInfo> select(const std::map<std::string, Resources>& kernels, const std::string& filter) {
  std::vector<KernelInfo> exact;
  std::vector<KernelInfo> partial;
  std::vector<std::string> names;
  for (const auto& [symbol, resources] : kernels) {
    const std::string& name = names.emplace_back(demangle_name(symbol));
    if (remove_spaces(name) == remove_spaces(filter) || symbol == filter)
      exact.push_back({symbol, resources});
    if (name.contains(filter)) partial.push_back({symbol, resources});
  }
  names.resize(std::min<size_t>(names.size(), 12));
  if (exact.empty() && partial.empty())
    fail("no kernel's name contains '{}'; the file has {}{}", filter, join(names, ", "),
         kernels.size() > names.size() ? ", ..." : "");
  return exact.empty() ? partial : exact;
}

}  // namespace

InputFile::InputFile(fs::path file, toolkit::CompileFlags flags)
    : file_(std::move(file)), flags_(std::move(flags)), contents_(read_compiled(file_)) {}

std::optional<unsigned> InputFile::architecture() const {
  std::optional<unsigned> newest;
  if (!contents_) {
    for (const toolkit::Architecture& target : flags_.targets) {
      if (target.number >= kOldestArchitecture) newest = std::max(newest.value_or(0), target.number);
    }
    return newest;
  }
  for (const CodeObject& piece : contents_->cubins.empty() ? contents_->ptx : contents_->cubins)
    newest = std::max(newest.value_or(0), piece.architecture.number);
  return newest < kOldestArchitecture && !contents_->ptx.empty() ? std::nullopt : newest;
}

std::vector<KernelInfo> InputFile::list_kernels(const Gpu& gpu, const std::string& filter) const {
  if (contents_) return analyze_contents(*contents_, gpu, filter);
  const toolkit::FatbinContents compiled = toolkit::compile_source(file_, gpu.architecture, flags_);
  const std::set<std::string> symbols = list_kernel_symbols(compiled);
  const auto matches = [&](const std::string& symbol) {
    return remove_spaces(demangle_name(symbol)).contains(remove_spaces(filter));
  };
  if (!filter.ends_with('>') || std::ranges::any_of(symbols, matches))
    return analyze_contents(compiled, gpu, filter);
  // The demangled name may spell the arguments differently, so the instance is found as the new symbol.
  const toolkit::FatbinContents instantiated =
      toolkit::compile_source(file_, gpu.architecture, flags_, filter);
  for (const std::string& symbol : list_kernel_symbols(instantiated)) {
    if (!symbols.contains(symbol)) return analyze_contents(instantiated, gpu, symbol);
  }
  return analyze_contents(instantiated, gpu, filter);
}

std::vector<KernelInfo> InputFile::analyze_contents(const toolkit::FatbinContents& contents, const Gpu& gpu,
                                                    const std::string& filter) const {
  const auto cubins = usable(contents.cubins,
                             [&](const toolkit::Architecture& own) { return own.runs_on(gpu.architecture); });
  const auto texts = usable(
      contents.ptx, [&](const toolkit::Architecture& own) { return own.compiles_for(gpu.architecture); });
  const std::vector<CodeObject>& built = contents.cubins.empty() ? contents.ptx : contents.cubins;
  if (!built.empty() && cubins.empty() && texts.empty()) {
    const toolkit::Architecture newest =
        std::ranges::max_element(built, {}, &CodeObject::architecture)->architecture;
    fail("{} has no code that runs on {} (sm_{}): it was built for {}{}", file_.string(), gpu.name,
         gpu.architecture, newest.name(),
         newest.suffix == "a" ? ", which runs on that architecture alone" : "");
  }
  std::map<std::string, Resources> kernels;
  std::map<std::string, std::vector<std::string>> unlinked_callees;
  const auto add_kernels = [&](std::string_view cubin) {
    for (const auto& [symbol, resources] : toolkit::read_kernel_resources(cubin)) {
      std::vector<std::string> callees = toolkit::find_unlinked_callees(cubin, symbol);
      // A program can hold both the linked code and the objects that it was linked from.
      if (!callees.empty() && kernels.contains(symbol) && unlinked_callees[symbol].empty()) continue;
      kernels[symbol] = resources;
      std::ranges::transform(callees, callees.begin(), demangle_name);
      unlinked_callees[symbol] = std::move(callees);
    }
  };
  for (const CodeObject* cubin : cubins) add_kernels(cubin->bytes);

  std::vector<compiler::Module> modules(texts.size());
  parallel_for(texts.size(), [&](size_t i) { modules[i] = compiler::parse_module(texts[i]->bytes); });
  std::map<std::string, const compiler::Module*> homes;
  for (size_t i = 0; i < texts.size(); ++i) {
    bool needs_compiling = false;
    for (const compiler::Function* kernel : modules[i].get_kernels()) {
      homes[kernel->name] = &modules[i];
      needs_compiling |= !kernels.contains(kernel->name);
    }
    if (needs_compiling) add_kernels(assemble_for_gpu(*texts[i], modules[i], gpu));
  }
  if (kernels.empty())
    fail("{} has no kernels{}", file_.string(),
         contents_ ? "" : "; a template counts only once it is instantiated, as by --kernel 'name<256>'");

  std::vector<KernelInfo> subjects = select(kernels, filter);
  parallel_for(subjects.size(), [&](size_t i) {
    KernelInfo& subject = subjects[i];
    subject.unlinked_callees = unlinked_callees.at(subject.symbol);
    subject.analysis.reason = "has no PTX in this file";
    if (const auto home = homes.find(subject.symbol); home != homes.end()) {
      const compiler::Analysis analysis = compiler::analyze_kernel(*home->second, subject.symbol);
      subject.analysis = static_cast<const KernelSummary&>(analysis);
      subject.profile = compiler::compute_access_profile(*home->second, analysis, subject.symbol);
    }
  });
  return subjects;
}

}  // namespace gridfit::kernel_source
