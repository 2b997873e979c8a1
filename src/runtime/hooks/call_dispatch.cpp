#include "runtime/hooks/call_dispatch.hpp"

#include <algorithm>

#include "calls/call_depth.hpp"
#include "runtime/hooks/function_classes.hpp"
#include "runtime/hooks/hooks.hpp"
#include "runtime/hooks/linked_symbols.hpp"
#include "runtime/hooks/untyped_hooks.hpp"
#include "runtime/run/call_optimizer.hpp"
#include "runtime/tune/call_profiler.hpp"
#include "support/subprocess.hpp"

namespace gridfit::runtime {
namespace {

/// The CUDA runtime asks for these tables as it starts, for its contexts, modules, device properties and
/// profiler callbacks. It submits and awaits work through the public functions.
constexpr std::array<std::string_view, 9> kRuntimeTableIds{
    "6bd5fb6c5bf4e74a8987d93912fd9df9", "a094798c2e742e7493f20800200c0a66",
    "42d85a8123f6cb478298f6e78a3aecdc", "c693336e1121df11a8c368f355d89593",
    "263e88607cd2614392f6bbd5006dfa7e", "d4082055bde6704b8d34ba123c66e1f2",
    "f8cff95121468b4eb9e2fb469e7c0dd9", "b10541e1f7c7c74a9f64f223be99f1e2",
    "195bcbf4d67d024aacc51d29cea631ae"};

/// Takes the handler's locks, so it does nothing in a nested call.
void restrict_calls(Restriction restriction, std::string_view cause) {
  if (CallHandler* handler = find_active_call_handler()) handler->restrict_calls(restriction, cause);
}

void apply_restrictions(NextFunction& function, CallClass call_class) {
  const std::string_view name = get_base_name(function.symbol);
  function.find_address();
  if (function.is_interposer)
    restrict_calls(Restriction::neither, format_text("another library intercepts {}", name));
  if (call_class == CallClass::exposes_block || call_class == CallClass::changes_launches) {
    restrict_calls(
        call_class == CallClass::exposes_block ? Restriction::no_keeping : Restriction::no_batching,
        format_text("the program calls {}", name));
  }
}

}  // namespace

CallHandler* create_call_handler() noexcept try {
  const RuntimeSettings& settings = get_process().settings;
  if (settings.only_checks) return nullptr;
  CallHandler* handler = settings.is_profiling() ? &get_call_profiler() : create_call_optimizer();
  const std::string blocking = get_environment_variable("CUDA_LAUNCH_BLOCKING");
  if (handler != nullptr && !blocking.empty() && blocking != "0")
    handler->restrict_calls(Restriction::no_batching, "CUDA_LAUNCH_BLOCKING is set");
  // This is so if the runtime is only a dependency of a library that the program has opened.
  if (handler != nullptr && !is_exported_symbol("dlsym"))
    handler->restrict_calls(Restriction::neither, "the program's calls of dlsym do not reach gridfit");
  return handler;
} catch (const std::exception& error) {
  log_trace(error.what());
  return nullptr;
}

CallHandler* find_active_call_handler() {
  return calls::CallDepth::get() == 1 ? get_call_handler() : nullptr;
}

CUresult dispatch_to_handler(NextFunction& function, const DriverCall& body) {
  const bool is_first_call = function.call_class == CallClass::unclassified;
  const CallClass call_class = is_first_call ? classify_call(function.symbol) : function.call_class.load();
  if (call_class == CallClass::inert) {
    function.call_class = call_class;
    return body();
  }
  const calls::CallDepth depth;
  // With a driver that gridfit cannot use, the handler has nothing to do.
  if (calls::CallDepth::get() > 1 || !gpu::has_usable_driver()) return body();
  log_exceptions([&] {
    if (is_first_call) apply_restrictions(function, call_class);
    // A library that was opened since the last call may link to any function.
    if (call_class == CallClass::launch || call_class == CallClass::block_allocation)
      check_linked_functions();
  });
  function.call_class = call_class;
  return get_call_handler()->handle_call(call_class, body);
}

void report_unhooked_function(std::string_view symbol) {
  if (get_call_handler() == nullptr || is_forked_child || classify_call(symbol) == CallClass::inert) return;
  std::optional<calls::CallDepth> depth;
  if (calls::CallDepth::get() == 0) depth.emplace();
  restrict_calls(Restriction::neither, format_text("the program can call {} unseen", symbol));
}

void report_export_table(const CUuuid* id) {
  if (id == nullptr) return;
  std::string text;
  for (const char byte : id->bytes) text += format_text("{:02x}", static_cast<unsigned char>(byte));
  if (!std::ranges::contains(kRuntimeTableIds, text))
    restrict_calls(Restriction::neither,
                   format_text("a library uses the driver's private interface {}", text));
}

}  // namespace gridfit::runtime
