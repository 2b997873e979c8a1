#include "runtime/run/variant_table.hpp"

#include <algorithm>
#include <unordered_map>

#include "runtime/run/stored_variants.hpp"
#include "runtime/state/kernel_registry.hpp"

namespace gridfit::runtime {
namespace {

struct LoadedVariant {
  CUfunction function = nullptr;
  std::vector<uint64_t> variable_addresses;
};

/// A kernel's stored results, with their code in one context.
struct Binding {
  CUfunction original = nullptr;
  std::vector<Parameter> parameters;
  std::vector<TuningEntry> entries;
  std::vector<const TuningEntry*> choices;
  std::unordered_map<const Variant*, LoadedVariant> loaded;
};

/// Null if nothing is stored for the kernel.
std::unique_ptr<Binding> bind_kernel(CUfunction handle, CUcontext context) noexcept try {
  const RelaxedCapture relaxed;
  const StoredVariants::Functions& functions = get_stored_variants().load_functions(context);
  const LoadedKernel kernel = get_process().modules.identify(handle);
  auto binding = std::make_unique<Binding>();
  binding->entries = get_stored_variants().find_entries(kernel);
  if (std::ranges::all_of(binding->entries,
                          [](const TuningEntry& entry) { return entry.variants.empty() && !entry.declared; }))
    return nullptr;
  binding->original = kernel.load_function();
  binding->parameters = kernel.get_parameters(binding->entries[0].parameters);
  const Resources resources = gpu::get_resources(binding->original);
  if (resources.required_cluster != Extent{}) return nullptr;

  // A larger stack would raise the context's limit, and take GPU memory from the program.
  const uint64_t max_stack_bytes = std::max(resources.stack_bytes, gpu::get_stack_limit());
  for (TuningEntry& entry : binding->entries) {
    binding->choices.push_back(&entry);
    std::erase_if(entry.variants, [&](const Variant& variant) {
      const auto function = functions.find(variant.machine_code);
      return variant.is_rewritten() && (function == functions.end() ||
                                        gpu::get_resources(function->second).stack_bytes > max_stack_bytes);
    });
    for (const Variant& variant : entry.variants) {
      if (!variant.is_rewritten()) continue;
      LoadedVariant& loaded = binding->loaded[&variant] = {functions.at(variant.machine_code), {}};
      gpu::allow_shared_memory(loaded.function, variant.geometry.shared_bytes);
      for (const std::string& name : variant.variables)
        loaded.variable_addresses.push_back(kernel.find_variable(name).begin);
    }
  }
  return binding;
} catch (const std::exception& error) {
  log_message(format_text("a kernel runs as it is: {}", error.what()));
  return nullptr;
}

const Binding* find_binding(CUfunction handle, CUcontext context) {
  static KernelRegistry<std::unique_ptr<Binding>> registry;
  return registry.find(handle, context, [&] { return bind_kernel(handle, context); }).get();
}

/// A rewritten variant has its own dynamic shared memory, so the driver would not reject an illegal amount.
bool exceeds_shared_limit(CUfunction function, uint64_t shared_bytes) {
  return shared_bytes > 0 && shared_bytes > gpu::get_dynamic_shared_limit(function);
}

}  // namespace

bool has_tuning() { return !get_stored_variants().is_empty(); }

void preload_variants() noexcept {
  log_exceptions([] {
    CUcontext context = has_tuning() ? get_process().get_launch_context(nullptr) : nullptr;
    // Every allocation comes here.
    thread_local std::pair<CUcontext, uint64_t> loaded{};
    const std::pair current(context, get_process().generation.load());
    if (context != nullptr && std::exchange(loaded, current) != current)
      get_stored_variants().load_functions(context);
  });
}

std::optional<LaunchConfig> find_declared(CUfunction function, CUstream stream, const Gpu& gpu,
                                          const PlanRequest& request, const LaunchConfig& planned) {
  CUcontext context = has_tuning() ? get_process().get_launch_context(stream) : nullptr;
  const Binding* binding = context != nullptr ? find_binding(function, context) : nullptr;
  if (binding == nullptr) return std::nullopt;
  const TuningEntry* nearest = nullptr;
  for (const TuningEntry* entry : binding->choices) {
    if (nearest == nullptr || entry->get_distance_to(planned.shape) < nearest->get_distance_to(planned.shape))
      nearest = entry;
  }
  if (nearest->get_distance_to(planned.shape) > kMaxNearDistance || !nearest->declared) return std::nullopt;
  // The options that are given now decide what is allowed, whatever they were when it was tuned.
  const std::optional<LaunchConfig> launch =
      plan_launch_for_block(gpu, request, nearest->declared->block, nearest->declared->stride_blocks);
  if (launch)
    log_trace(format_text("{} is planned as {}", nearest->name, format_launch_config(launch->shape)));
  return launch;
}

bool find_substitute(const LaunchCall& launch, Substitute& substitute) noexcept try {
  if (launch.handle == nullptr || !has_tuning() || get_process().is_disabled()) return false;
  // A captured launch is replaced when its graph is instantiated.
  if (get_process().is_capturing(launch.stream)) return false;
  CUcontext context = get_process().get_launch_context(launch.stream);
  if (launch.pass_through_reason != nullptr) {
    preload_variants();
    return false;
  }
  const Binding* binding = context != nullptr ? find_binding(launch.handle, context) : nullptr;
  if (binding == nullptr) return false;
  const auto arguments = unpack_arguments(launch, binding->parameters, substitute.unpacked);
  if (!arguments) return false;
  const VariantSelection choice = select_variant(binding->choices, launch.shape, launch.shared_bytes,
                                                 arguments->data(), get_process().find_allocation);
  if (choice.variant == nullptr || exceeds_shared_limit(binding->original, launch.shared_bytes)) return false;

  substitute.shape = choice.shape;
  if (choice.variant->is_rewritten()) {
    const LoadedVariant& loaded = binding->loaded.at(choice.variant);
    substitute.function = loaded.function;
    substitute.shared_bytes = choice.variant->geometry.shared_bytes;
    substitute.arguments = substitute.extended.assemble(
        *arguments, choice.variant->geometry.get_logical_grid(launch.shape), loaded.variable_addresses);
  } else {
    substitute.function = launch.handle;
    substitute.shared_bytes = launch.shared_bytes;
    substitute.arguments = const_cast<void**>(arguments->data());
  }
  if (is_tracing())
    log_trace(format_text("{} {} runs as {}", choice.entry->name, format_launch_config(launch.shape),
                          format_launch_config(choice.shape)));
  return true;
} catch (const std::exception& error) {
  log_trace(error.what());
  return false;
}

}  // namespace gridfit::runtime
