#include "runtime/run/stored_variants.hpp"

#include <algorithm>

#include "support/background_thread.hpp"
#include "support/text.hpp"

namespace gridfit::runtime {

StoredVariants::StoredVariants() : store_(fs::absolute(get_process().settings.file)) {
  try {
    if (get_process().settings.is_profiling() || !fs::exists(store_.get_file())) return;
    start_background_thread([this] {
      tuning_file::Contents contents = store_.read_contents();
      for (TuningEntry& entry : contents.entries) entries_.emplace(entry.key.symbol, std::move(entry));
      call_policies_ = std::move(contents.call_policies);
    }).get();
  } catch (const std::exception& error) {
    log_message(format_text("{}; kernels run as they are", error.what()));
  }
}

std::vector<TuningEntry> StoredVariants::find_entries(const LoadedKernel& kernel) {
  const auto [first, last] = entries_.equal_range(kernel.symbol);
  if (first == last || !kernel.image) return {};
  const Gpu device = gpu::get_current_gpu();
  const std::scoped_lock lock(mutex_);
  std::vector<TuningEntry> found;
  std::vector<TuningEntry> stale;
  for (const auto& [symbol, stored] : std::ranges::subrange(first, last)) {
    if (is_for_gpu(stored, device) && kernel.has_code_of(stored))
      (find_stale_reason(stored) == nullptr ? found : stale).push_back(stored);
  }
  std::erase_if(stale, [&](const TuningEntry& old) {
    return std::ranges::any_of(found, [&](const TuningEntry& current) {
      return current.get_distance_to(old.shape) <= kMaxNearDistance;
    });
  });
  for (TuningEntry& entry : stale) {
    if (std::erase_if(entry.variants, std::mem_fn(&Variant::depends_on_compiler)) > 0)
      warn_once(format_text("{} {}, so its rewritten variants are not used; tune again", entry.name,
                            find_stale_reason(entry)));
    found.push_back(std::move(entry));
  }
  if (found.empty() &&
      std::any_of(first, last, [](const auto& stored) { return !stored.second.variants.empty(); })) {
    const bool has_same_code =
        std::any_of(first, last, [&](const auto& stored) { return kernel.has_code_of(stored.second); });
    warn_once(format_text("{} was tuned for another {}, so it runs as it is; tune again",
                          demangle_name(kernel.symbol), has_same_code ? "GPU" : "build"));
  }
  return found;
}

const StoredVariants::Functions& StoredVariants::load_functions(CUcontext context) {
  const unsigned long long context_id = gpu::get_context_id(context);
  const std::scoped_lock lock(mutex_);
  const auto [loaded, is_new] = functions_.try_emplace(context_id);
  if (is_new) run_in_context(context, [&] { loaded->second = load_all(gpu::get_current_gpu()); });
  return loaded->second;
}

StoredVariants::Functions StoredVariants::load_all(const Gpu& device) {
  Functions functions;
  for (const auto& [symbol, entry] : entries_) {
    if (!is_for_gpu(entry, device) || find_stale_reason(entry) != nullptr) continue;
    for (const Variant& variant : entry.variants) {
      if (!variant.is_rewritten() || functions.contains(variant.machine_code)) continue;
      try {
        gpu::Module module = gpu::load_module(store_.read_machine_code(variant.machine_code).data());
        CUfunction function = gpu::find_function(module, variant_abi::kEntryName);
        gpu::check(gpu::get_driver().cuFuncLoad(function), "load a variant");
        functions[variant.machine_code] = function;
        std::ignore = module.release();  // the context owns it
      } catch (const Error& error) {
        warn_once(format_text("{}; a variant of {} is left out", error.what(), entry.name));
      }
    }
  }
  return functions;
}

void StoredVariants::warn_once(const std::string& message) {
  if (warnings_.insert(message).second) log_message(message);
}

StoredVariants& get_stored_variants() {
  static StoredVariants instance;
  return instance;
}

}  // namespace gridfit::runtime
