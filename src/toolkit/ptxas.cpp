#include "toolkit/ptxas.hpp"

#include "support/error.hpp"
#include "support/hash.hpp"
#include "toolkit/tools.hpp"

namespace gridfit::toolkit {
namespace {

constexpr uintmax_t kMaxCacheBytes = uintmax_t{512} << 20;

// The cache only saves time, so any trouble with it counts as a miss. An entry is its hash, then the cubin.

std::optional<std::string> read_entry(const fs::path& path) {
  try {
    const std::string entry = read_file(path);
    const size_t length = std::min(hash_content("").size(), entry.size());
    std::string cubin = entry.substr(length);
    if (hash_content(cubin) == entry.substr(0, length)) return cubin;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool write_entry(const fs::path& path, const std::string& cubin) {
  try {
    fs::create_directories(path.parent_path());
    replace_file(path, hash_content(cubin) + cubin, Durability::cached);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

void evict_oldest_entries(const fs::path& cache) {
  std::error_code error;
  std::multimap<fs::file_time_type, fs::directory_entry, std::greater<>> by_age;
  for (fs::directory_iterator entry(cache, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->path().extension() == ".ptxas") by_age.emplace(entry->last_write_time(ignored), *entry);
  }
  uintmax_t total = 0;
  for (const auto& [time, entry] : by_age) {
    const uintmax_t size = entry.file_size(error);
    if (error) continue;
    total += size;
    if (total > kMaxCacheBytes) fs::remove(entry, error);
  }
}

}  // namespace

Assembler::Assembler(fs::path cache, fs::path program)
    : cache_(std::move(cache)), program_(std::move(program)), version_(run_tool(program_, {"--version"})) {
  evict_oldest_entries(cache_);
}

std::string Assembler::assemble(const std::string& ptx, const std::string& architecture,
                                const std::vector<std::string>& options, Deadline deadline) const {
  std::vector<std::string> arguments = options;
  arguments.insert(arguments.end(), {"-arch=" + architecture, "in.ptx", "-o", "out.cubin"});
  const fs::path entry =
      cache_ / (hash_content(format_text("{}\n{}\n{}", version_, join(arguments, "\n"), ptx)) + ".ptxas");
  if (std::optional<std::string> cubin = cache_.empty() ? std::nullopt : read_entry(entry))
    return std::move(*cubin);

  const TemporaryDirectory directory;
  write_file(directory / "in.ptx", ptx);
  run_tool(program_, arguments, directory.path(), deadline);
  std::string cubin = read_file(directory / "out.cubin");
  if (!cache_.empty()) write_entry(entry, cubin);
  return cubin;
}

}  // namespace gridfit::toolkit
