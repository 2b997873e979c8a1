#include "support/files.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <system_error>

#include "support/error.hpp"
#include "support/subprocess.hpp"

namespace gridfit {
namespace {

constexpr mode_t kReadWrite = 0666;

[[noreturn]] void fail_on(std::string_view action, const fs::path& path) {
  fail("cannot {} {}: {}", action, path.string(), std::generic_category().message(errno));
}

bool write_all(const fs::path& path, std::string_view bytes, Durability durability) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kReadWrite));
  if (file.get() < 0) return false;
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
  return durability == Durability::cached || fsync(file.get()) == 0;
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

std::string read_file(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) fail_on("read", path);
  std::string bytes;
  std::array<char, 1 << 14> chunk{};
  while (const ssize_t count = read(file.get(), chunk.data(), chunk.size())) {
    if (count < 0 && errno != EINTR) fail_on("read", path);
    if (count > 0) bytes.append(chunk.data(), static_cast<size_t>(count));
  }
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  if (!write_all(path, bytes, Durability::cached)) fail_on("write", path);
}

void replace_file(const fs::path& path, std::string_view bytes, Durability durability) {
  const fs::path target = fs::weakly_canonical(path);  // a symbolic link stays one
  std::random_device random;
  const fs::path draft = format_text("{}.{:08x}{:08x}.tmp", target.string(), random(), random());
  struct stat old{};
  const bool written = write_all(draft, bytes, durability) &&
                       (stat(target.c_str(), &old) != 0 || chmod(draft.c_str(), old.st_mode) == 0);
  if (written && rename(draft.c_str(), target.c_str()) == 0) return;
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  fail_on("write", path);
}

FileLock::FileLock(const fs::path& path)
    : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kReadWrite)) {
  if (file_.get() < 0) fail_on("write", path);
  while (flock(file_.get(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_on("lock", path);
  }
}

TemporaryDirectory::TemporaryDirectory() {
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  if (error) fail("cannot use the temporary directory that TMPDIR names: {}", error.message());
  std::string pattern = fs::absolute(parent / "gridfit-XXXXXX");
  if (mkdtemp(pattern.data()) == nullptr) fail_on("create", pattern);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path get_cache_directory() {
  if (std::string chosen = get_environment_variable("GRIDFIT_CACHE"); !chosen.empty()) return chosen;
  if (const std::string caches = get_environment_variable("XDG_CACHE_HOME"); !caches.empty())
    return fs::path(caches) / "gridfit";
  const std::string home = get_environment_variable("HOME");
  return home.empty() ? fs::path() : fs::path(home) / ".cache" / "gridfit";
}

fs::path get_binary_path() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&get_binary_path), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  return fs::canonical(is_library ? object->l_name : "/proc/self/exe");
}

}  // namespace gridfit
