#include "tuning_file/image_matcher.hpp"

#include "support/hash.hpp"
#include "support/log.hpp"
#include "toolkit/fatbin_reader.hpp"

namespace gridfit::tuning_file {

void ImageMatcher::release_image() {
  get_image_hash();
  image_ = {};
}

const std::string& ImageMatcher::get_image_hash() const {
  const std::scoped_lock lock(mutex_);
  if (image_hash_.empty()) image_hash_ = hash_content(image_);
  return image_hash_;
}

std::string ImageMatcher::hash_kernel(const TuningEntry& entry) const try {
  const std::scoped_lock lock(mutex_);
  const auto [hasher, is_new] = hashers_.try_emplace(entry.key.architecture);
  if (const auto architecture = toolkit::Architecture::find_in(entry.key.architecture);
      is_new && architecture) {
    if (std::optional<std::string> cubin = toolkit::read_running_cubin(image_, architecture->number))
      hasher->second = std::make_unique<toolkit::KernelHasher>(std::move(*cubin));
  }
  return hasher->second ? hasher->second->hash_kernel(entry.key.symbol, entry.hashed_variables) : "";
} catch (const Error& error) {
  log_trace(format_text("cannot hash the machine code of {}: {}", entry.name, error.what()));
  return "";
}

bool ImageMatcher::matches(const TuningEntry& entry, bool allows_rebuild) const {
  return entry.key.code == get_image_hash() ||
         (allows_rebuild && !entry.kernel_hash.empty() && entry.kernel_hash == hash_kernel(entry));
}

}  // namespace gridfit::tuning_file
