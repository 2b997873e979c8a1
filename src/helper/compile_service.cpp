#include "helper/compile_service.hpp"

#include <algorithm>
#include <set>

#include "compiler/analysis/access_patterns.hpp"
#include "compiler/analysis/buffer_usage.hpp"
#include "compiler/analysis/delinearization.hpp"
#include "compiler/analysis/grid_stride.hpp"
#include "compiler/contraction/fma_candidates.hpp"
#include "compiler/pipeline.hpp"
#include "helper_client/protocol.hpp"
#include "support/hash.hpp"

namespace gridfit::helper {
namespace {

/// ptxas takes about half a second for this many lines, and larger variants are seldom fast.
constexpr std::ptrdiff_t kMaxPtxLines = 9000;

Json query_client(const Channel& channel, const Json& query) {
  channel.send({{"query", query}});
  return channel.receive();
}

/// The module's variables that its functions name.
std::set<std::string> list_used_variables(const compiler::Module& module) {
  std::set<std::string> names;
  const auto add_name = [&](const compiler::Operand& leaf) {
    if (module.find_variable(leaf.text) != nullptr) names.insert(leaf.text);
  };
  compiler::for_each_instruction(module,
                                 [&](const compiler::Instruction& instruction, compiler::StatementIndex) {
                                   for (const compiler::Operand& operand : instruction.operands)
                                     for_each_leaf(operand, add_name);
                                 });
  return names;
}

Deadline get_deadline(const Json& request) {
  return add_seconds(Clock::now(), Seconds(request.at("timeout_s").get<double>()));
}

}  // namespace

void CompileService::record_ptx(const Json& request) {
  std::unique_lock lock(mutex_);
  Image& image = images_[request.at("image")];
  lock.unlock();
  const std::scoped_lock image_lock(image.mutex);
  image.recorded_ptx = request.at("ptx");
}

Json CompileService::analyze(const Json& request, const Channel& channel) {
  std::unique_lock lock(mutex_);
  Image& image = images_[request.at("image")];
  Kernel& kernel = kernels_[request.at("kernel")];
  lock.unlock();

  const std::scoped_lock image_lock(image.mutex);
  if (!image.source) {
    const std::vector<std::string> files = query_client(channel, "image_files");
    image.source.emplace(std::vector<std::string_view>(files.begin(), files.end()), recompiler_,
                         image.recorded_ptx);
  }
  const std::string symbol = request.at("symbol");
  const kernel_source::Source& source = kernel.source;
  if (source.ptx == nullptr) {
    const kernel_source::LoadTarget target{request.at("virtual_architecture"), request.at("architecture"),
                                           request.at("forces_jit")};
    kernel.symbol = symbol;
    kernel.source = image.source->find(symbol, target);
    if (source.ptx != nullptr)
      kernel.architecture =
          toolkit::Architecture{target.architecture, source.ptx->architecture.suffix}.name();
  }
  const bool has_ptx = source.ptx != nullptr;
  KernelSummary summary = source.analysis;
  if (has_ptx) summary.parameter_count = source.module.find_function(symbol)->parameters.size();
  return {{"summary", summary},
          {"profile", has_ptx ? compiler::compute_access_profile(source.module, source.analysis, symbol)
                              : AccessProfile{}},
          {"used_variables", list_used_variables(source.module)},
          {"has_ptx", has_ptx},
          {"is_jit_compiled", has_ptx && source.cubin == nullptr}};
}

Json CompileService::compile(const Kernel& kernel, const Json& request, const Channel& channel) {
  const Deadline deadline = get_deadline(request);
  const VariantConfig config = request.at("config");
  const CompileMode mode = request.at("mode");
  const std::shared_ptr<const compiler::StructuredKernel> explicit_kernel = kernel.explicit_kernel;
  if (!explicit_kernel && mode != CompileMode::instrumented)
    fail<InternalError>("a variant was requested before the rounding guard passed");
  const auto [ptx, shared_bytes] = compiler::compile_variant(
      mode == CompileMode::instrumented ? kernel.source.analysis.kernel : *explicit_kernel,
      request.at("preconditions"), config, mode, deadline);
  const auto line_count = std::ranges::count(ptx, '\n');
  if (line_count > kMaxPtxLines && (get_volume(config.mapping.coarsening_factors) > 1 || config.unroll > 1))
    fail<Unsupported>("has {} lines of PTX; the limit is {}", line_count, kMaxPtxLines);
  const auto make_reply = [&](const std::string& cubin) {
    return Json{{"cubin", cubin}, {"shared_bytes", shared_bytes}};
  };
  if (!query_client(channel, hash_content(ptx))) return make_reply("");
  const toolkit::Assembler& assembler = assemblers_.get_assembler(kernel.source.get_toolkit_version());
  const auto assemble = [&](const std::string& text) {
    return assembler.assemble(text, kernel.architecture, {}, deadline);
  };
  try {
    // The probe's results are discarded, so its rounding does not matter.
    return make_reply(mode == CompileMode::instrumented ? assemble(ptx)
                                                        : kernel_source::assemble_variant(ptx, assemble));
  } catch (const TimeoutError&) {
    throw;
  } catch (const Unsupported&) {
    throw;
  } catch (const Error& error) {
    if (mode != CompileMode::instrumented) throw InternalError(error.what());
    // The probe is assembled first, so an unusable toolkit shows there.
    kernel_source::check_ptxas_version(kernel.source, assembler);
    throw;
  }
}

Json CompileService::handle_request(const Json& request, const Channel& channel) {
  const std::string action = request.at("action");
  if (action == "analyze") return analyze(request, channel);
  if (action == "record_ptx") {
    record_ptx(request);
    return {};
  }
  std::unique_lock lock(mutex_);
  Kernel& kernel = kernels_.at(request.at("kernel"));
  lock.unlock();

  const kernel_source::Source& source = kernel.source;
  if (action == "compile") return compile(kernel, request, channel);
  if (action == "summarize_for_probe")
    return compiler::summarize_for_probe(source.analysis.kernel, request.at("preconditions"));
  if (action == "get_stride_limits")
    return compiler::compute_stride_limits(source.analysis.kernel, request.at("scalars"));
  if (action == "infer_delinearization")
    return compiler::infer_delinearization(source.analysis.kernel, request.at("preconditions"));
  if (action == "analyze_effects")
    return static_cast<const KernelSummary&>(compiler::analyze_effects(source.module, kernel.symbol));
  if (action != "make_contraction_explicit") fail<InternalError>("unknown request '{}'", action);

  std::mutex channel_mutex;
  const auto jit_compile = [&](const std::string& ptx) {
    const std::scoped_lock channel_lock(channel_mutex);
    return query_client(channel, ptx).get<std::string>();
  };
  if (!kernel.explicit_kernel.load()) {
    kernel.explicit_kernel =
        std::make_shared<const compiler::StructuredKernel>(kernel_source::make_contraction_explicit(
            source, assemblers_.get_assembler(source.get_toolkit_version()), jit_compile,
            get_deadline(request)));
  }
  return {};
}

}  // namespace gridfit::helper
