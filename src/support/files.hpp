#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace gridfit {

namespace fs = std::filesystem;

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return fd_; }

 private:
  int fd_;
};

std::string read_file(const fs::path& path);

void write_file(const fs::path& path, std::string_view bytes);

enum class Durability { cached, on_disk };

/// Readers see the old contents or the new, whenever the writer dies and however full the disk is.
void replace_file(const fs::path& path, std::string_view bytes, Durability durability = Durability::on_disk);

/// Excludes other processes and threads that lock the same file, which is created if it is missing.
class FileLock {
 public:
  explicit FileLock(const fs::path& path);

 private:
  Descriptor file_;
};

/// A private directory that is removed with its contents.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const fs::path& path() const { return path_; }
  fs::path operator/(const fs::path& name) const { return path_ / name; }

 private:
  fs::path path_;
};

/// $GRIDFIT_CACHE, or gridfit's directory in the user's cache. Empty if the user has none.
fs::path get_cache_directory();

/// The executable or shared library that holds this copy of gridfit's code.
fs::path get_binary_path();

}  // namespace gridfit
