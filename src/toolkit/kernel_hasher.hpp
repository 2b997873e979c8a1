#pragma once

#include <span>
#include <vector>

#include "toolkit/elf.hpp"

namespace gridfit::toolkit {

/// Hashes all that decides what one kernel of a cubin does, and nothing else: its instructions and those of
/// its callees, its parameters and launch bounds, and the location and initial value of each variable that it
/// uses.
class KernelHasher {
 public:
  explicit KernelHasher(std::string cubin);
  KernelHasher(const KernelHasher&) = delete;
  KernelHasher& operator=(const KernelHasher&) = delete;

  /// Instructions name variables only by offset, so `variables` must come from the PTX of a build that the
  /// hash is compared with. Empty if the cubin lacks the kernel.
  std::string hash_kernel(const std::string& kernel, std::span<const std::string> variables) const;

 private:
  std::string describe_function(const std::string& name, std::vector<std::string>& referenced) const;
  std::string describe_symbol(const Elf64_Sym& symbol) const;

  std::string cubin_;
  Elf elf_{cubin_};
  std::multimap<std::string_view, Elf64_Sym> symbols_;
  /// The slots of the constant bank through which instructions find each symbol's address.
  std::map<std::string_view, std::string> address_slots_;
};

}  // namespace gridfit::toolkit
