// Passes every driver call through the process's CallHandler, if it has one.
#pragma once

#include "runtime/state/call_handler.hpp"

namespace gridfit::runtime {

struct NextFunction;

CallHandler* create_call_handler() noexcept;

/// Null under `check`, and under `run` unless a policy is stored for this program.
inline CallHandler* get_call_handler() {
  static CallHandler* const handler = create_call_handler();
  return handler;
}

/// For the body of a hook. Also null in a nested call.
CallHandler* find_active_call_handler();

/// Runs the body of a hook. The process must have a handler.
CUresult dispatch_to_handler(NextFunction& function, const DriverCall& body);

/// The program can reach this driver function with no hook.
void report_unhooked_function(std::string_view symbol);

/// The program has asked for one of the driver's private tables of functions.
void report_export_table(const CUuuid* id);

}  // namespace gridfit::runtime
