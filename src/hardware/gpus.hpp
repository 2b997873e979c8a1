#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gridfit {

struct Gpu {
  std::string name;
  unsigned architecture = 0;  ///< 90 for sm_90
  unsigned sms = 0;           ///< 0 if unknown: an architecture does not fix it
  unsigned threads_per_sm = 0;
  uint64_t shared_per_sm = 0;
  uint64_t shared_opt_in = 0;    ///< the per-block maximum
  uint64_t shared_reserved = 0;  ///< reserved by the driver per block
};

constexpr uint64_t kRegistersPerSm = 65536;
constexpr uint64_t kMaxRegisters = 255;
constexpr uint64_t kDefaultSharedLimit = 48 * 1024;

/// Looks up a model ("RTX 4090", "h100") or an architecture ("sm_86"), ignoring case and punctuation. A
/// nonzero `sms` overrides the SM count. Throws an Error that lists the closest names.
Gpu find_gpu(std::string_view name, unsigned sms = 0);

/// The default model of `architecture`, or the bare architecture if it has no model.
Gpu get_default_gpu(unsigned architecture);

/// FP32 throughput divided by FP64 throughput, or 0 if it is unknown.
unsigned get_fp64_ratio(const Gpu& gpu);

}  // namespace gridfit
