#include "tuning_file/store.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <set>

#include "support/error.hpp"
#include "support/hash.hpp"

namespace gridfit::tuning_file {
namespace {

constexpr uintmax_t kMaxFileBytes = uintmax_t{256} << 20;

auto get_identity(const TuningEntry& entry) {
  return std::tie(entry.name, entry.key, entry.shape, entry.scalars);
}

/// Machines with different drivers may share a file, and each needs its own entry for JIT-compiled code.
bool is_replaced_by(const TuningEntry& stored, const TuningEntry& entry) {
  TuningKey key = stored.key;
  if (!entry.kernel_hash.empty() && stored.kernel_hash == entry.kernel_hash) key.code = entry.key.code;
  return std::tie(stored.name, key, stored.shape, stored.scalars) == get_identity(entry) &&
         (stored.jit_driver == entry.jit_driver || stored.compiler_revision != entry.compiler_revision);
}

}  // namespace

Contents Store::read_contents() const {
  std::error_code error;
  const fs::file_status status = fs::status(file_, error);
  if (status.type() == fs::file_type::not_found) return {};
  if (error) fail("cannot read {}: {}", file_.string(), error.message());
  if (!fs::is_regular_file(status)) fail("{} is not a regular file", file_.string());
  if (fs::file_size(file_) > kMaxFileBytes)
    fail("{} is over the limit of {} MiB", file_.string(), kMaxFileBytes >> 20);
  const std::string text = read_file(file_);
  try {
    return parse_contents(text);
  } catch (const Error& damage) {
    fail("{} {}", file_.string(), damage.what());
  }
}

std::string Store::read_machine_code(const std::string& hash) const {
  std::string cubin = read_file(get_cubin_path(hash));
  if (hash_content(cubin) != hash) fail("{} is damaged", get_cubin_path(hash).string());
  return cubin;
}

bool Store::has_machine_code(const TuningEntry& entry) const try {
  for (const Variant& variant : entry.variants) {
    if (variant.is_rewritten()) read_machine_code(variant.machine_code);
  }
  return true;
} catch (const Error&) {
  return false;
}

FileLock Store::lock_for_writing() const {
  std::error_code error;
  if (fs::create_directory(get_kernel_directory(), error); error)
    fail("cannot create {}: {}", get_kernel_directory().string(), error.message());
  return FileLock(get_kernel_directory() / ".lock");
}

void Store::remove_entries(const std::vector<TuningEntry>& removed) const {
  const FileLock lock = lock_for_writing();
  auto [entries, call_policies] = read_contents();
  std::erase_if(entries, [&](const TuningEntry& entry) { return std::ranges::contains(removed, entry); });
  replace_file(file_, to_text(entries, call_policies));

  std::set<std::string> unused_hashes;
  for (const TuningEntry& entry : removed) {
    for (const Variant& variant : entry.variants) unused_hashes.insert(variant.machine_code);
  }
  // All tuning files in a directory share its machine code.
  for (const fs::directory_entry& file : fs::directory_iterator(fs::absolute(file_).parent_path())) {
    std::array<char, 256> start{};
    if (file.is_regular_file()) std::ifstream(file.path(), std::ios::binary).read(start.data(), start.size());
    if (!std::string_view(start.data(), start.size()).contains(kFormatName)) continue;
    const std::string text = read_file(file);
    std::erase_if(unused_hashes, [&](const std::string& hash) { return text.contains(hash); });
  }
  for (const std::string& hash : unused_hashes) fs::remove(get_cubin_path(hash));
}

void Store::check_writable() const {
  read();
  const fs::path parent = fs::absolute(file_).parent_path();
  for (const fs::path& path : {parent, get_kernel_directory(), file_}) {
    if (access(path.c_str(), W_OK) == 0 || (errno == ENOENT && path != parent)) continue;
    fail("cannot write to {}: {}", path.string(), std::generic_category().message(errno));
  }
}

void Store::save(const TuningEntry& entry, const std::map<std::string, std::string>& cubins) const {
  const FileLock lock = lock_for_writing();
  // The code comes first, so that the file never names what is not there.
  for (const auto& [hash, cubin] : cubins) replace_file(get_cubin_path(hash), cubin);
  auto [entries, call_policies] = read_contents();
  TuningEntry merged = entry;
  std::erase_if(entries, [&](const TuningEntry& old) {
    if (!is_replaced_by(old, entry)) return false;
    merged.faulted.insert(merged.faulted.end(), old.faulted.begin(), old.faulted.end());
    // A trial that faulted leaves no new result, so the earlier one stands.
    if (!entry.faulted.empty() && entry.variants.empty()) {
      const std::vector<std::string> faulted = merged.faulted;
      merged = old;
      merged.faulted = faulted;
    }
    return true;
  });
  entries.push_back(std::move(merged));
  std::ranges::stable_sort(entries, {}, get_identity);
  replace_file(file_, to_text(entries, call_policies));
}

void Store::save_call_policy(const CallPolicy& policy) const {
  const auto get_key = [](const CallPolicy& own) { return std::tie(own.program, own.gpu); };
  if (policy.is_empty() && !std::ranges::contains(read_contents().call_policies, get_key(policy), get_key))
    return;
  const FileLock lock = lock_for_writing();
  auto [entries, call_policies] = read_contents();
  std::erase_if(call_policies, [&](const CallPolicy& old) { return get_key(old) == get_key(policy); });
  if (!policy.is_empty()) call_policies.push_back(policy);
  std::ranges::sort(call_policies, {}, get_key);
  replace_file(file_, to_text(entries, call_policies));
}

}  // namespace gridfit::tuning_file
