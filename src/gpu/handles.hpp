// Owners of driver objects, and small queries. All act in the current context.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/driver.hpp"
#include "hardware/occupancy.hpp"
#include "variant/preconditions.hpp"

namespace gridfit::gpu {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CUresult (*)(Handle)>;

using Stream = Owned<CUstream>;
using Event = Owned<CUevent>;
using Module = Owned<CUmodule>;

/// It does not wait for the default stream.
Stream make_stream();
Event make_event(unsigned flags = CU_EVENT_DEFAULT);
Module load_module(const void* image);
CUfunction find_function(const Module& module, const char* name);
int get_attribute(CUfunction function, CUfunction_attribute which);
double get_elapsed_us(const Event& start, const Event& stop);

CUresult launch(CUfunction function, const Shape& shape, uint64_t shared_bytes, CUstream stream,
                void** arguments);

/// Null if there is none.
CUcontext get_current_context();

/// Unlike its handle, this is never reused.
unsigned long long get_context_id(CUcontext context);

/// Makes a context current on this thread until it is destroyed.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  CUcontext previous_ = get_current_context();
  bool is_changed_;
};

enum class Residence { device, host };

/// One of the program's allocations.
struct Allocation {
  AddressRange range;
  Residence residence = Residence::device;
  /// Only this process's CUDA calls can write it, so it may be changed and restored while those are blocked.
  bool is_exclusive = false;
};

/// Memory that the GPU can reach: its own, or pinned on the host.
class Memory {
 public:
  Memory() = default;
  explicit Memory(uint64_t bytes, Residence residence = Residence::device);

  CUdeviceptr get_address() const { return reinterpret_cast<CUdeviceptr>(start_.get()); }

 private:
  std::shared_ptr<void> start_;
};

Gpu describe_gpu(CUdevice device);
Gpu get_current_gpu();

/// The most dynamic shared memory that a launch may request now.
uint64_t get_dynamic_shared_limit(CUfunction function);

/// Raises the kernel's limit on dynamic shared memory if need be. It never lowers it, as
/// another thread may rely on it.
void allow_shared_memory(CUfunction function, uint64_t bytes);

/// As far as the driver tells.
Resources get_resources(CUfunction function);

/// The context's local memory for each thread. A launch that needs more raises it, and takes that much GPU
/// memory for every thread that can be resident.
uint64_t get_stack_limit();

/// The driver's own compiler, which built the code that runs if a program has only PTX for this GPU.
std::string compile_with_driver(const std::string& ptx);

}  // namespace gridfit::gpu
