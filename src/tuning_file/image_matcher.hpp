#pragma once

#include <memory>
#include <mutex>

#include "toolkit/kernel_hasher.hpp"
#include "variant/variant.hpp"

namespace gridfit::tuning_file {

/// Decides whether entries are for the code in one image. Thread-safe.
class ImageMatcher {
 public:
  /// `image` must outlive this, or `release_image` must be called first.
  explicit ImageMatcher(std::string_view image) : image_(image) {}

  /// Afterwards, only entries for this very image match.
  void release_image();

  /// TuningKey::code.
  const std::string& get_image_hash() const;
  /// TuningEntry::kernel_hash, for the entry's symbol, architecture and variables.
  std::string hash_kernel(const TuningEntry& entry) const;
  /// If `allows_rebuild`, an entry for another image matches if its kernel's machine code is the same.
  bool matches(const TuningEntry& entry, bool allows_rebuild = true) const;

 private:
  std::string_view image_;
  mutable std::mutex mutex_;
  mutable std::string image_hash_;
  mutable std::map<std::string, std::unique_ptr<toolkit::KernelHasher>> hashers_;  ///< by architecture
};

}  // namespace gridfit::tuning_file
