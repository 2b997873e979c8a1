#include "helper_client/remote_kernel.hpp"

#include "helper_client/protocol.hpp"

namespace gridfit::helper {
namespace {

/// A duration, as the two processes may be in different time namespaces.
double get_timeout_seconds(Deadline deadline) {
  return std::min(Seconds(deadline - Clock::now()).count(), 1e6);
}

}  // namespace

RemoteKernel::RemoteKernel(std::string socket_name, const KernelLocation& location)
    : socket_name_(std::move(socket_name)),
      id_(format_text("{} {} {} {} {}", location.image_hash, location.symbol, location.virtual_architecture,
                      location.architecture, location.forces_jit)) {
  const Json reply =
      send("analyze",
           {{"image", location.image_hash},
            {"symbol", location.symbol},
            {"virtual_architecture", location.virtual_architecture},
            {"architecture", location.architecture},
            {"forces_jit", location.forces_jit}},
           [&](const Json&) {
             return std::vector<std::string>(location.image_files.begin(), location.image_files.end());
           });
  reply.at("summary").get_to(summary);
  reply.at("profile").get_to(profile);
  reply.at("used_variables").get_to(used_variables);
  has_ptx = reply.at("has_ptx");
  is_jit_compiled = reply.at("is_jit_compiled");
}

Json RemoteKernel::send(const char* action, Json request, const QueryHandler& handle_query) const {
  request["action"] = action;
  request["kernel"] = id_;
  return send_request(socket_name_, request, handle_query);
}

KernelSummary RemoteKernel::analyze_effects() const { return send("analyze_effects", {}); }

ProbeSummary RemoteKernel::summarize_for_probe(const Preconditions& preconditions) const {
  return send("summarize_for_probe", {{"preconditions", preconditions}});
}

GridStrideLimits RemoteKernel::get_stride_limits(const std::vector<ScalarRule>& scalars) const {
  return send("get_stride_limits", {{"scalars", scalars}});
}

Delinearization RemoteKernel::infer_delinearization(const Preconditions& preconditions) const {
  return send("infer_delinearization", {{"preconditions", preconditions}});
}

void RemoteKernel::make_contraction_explicit(
    const std::function<std::string(const std::string&)>& jit_compile, Deadline deadline) const {
  send("make_contraction_explicit", {{"timeout_s", get_timeout_seconds(deadline)}},
       [&](const Json& ptx) { return jit_compile(ptx.get<std::string>()); });
}

MachineCode RemoteKernel::compile(const Preconditions& preconditions, const VariantConfig& config,
                                  CompileMode mode, Deadline deadline,
                                  const std::function<bool(const std::string&)>& is_new_ptx) const {
  const Json reply =
      send("compile",
           {{"preconditions", preconditions},
            {"config", config},
            {"mode", mode},
            {"timeout_s", get_timeout_seconds(deadline)}},
           [&](const Json& hash) { return !is_new_ptx || is_new_ptx(hash.get<std::string>()); });
  return {reply.at("cubin"), reply.at("shared_bytes")};
}

}  // namespace gridfit::helper
