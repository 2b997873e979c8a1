#pragma once

#include <map>

#include "support/files.hpp"
#include "tuning_file/format.hpp"

namespace gridfit::tuning_file {

/// A tuning file and the machine code beside it. Any number of processes may use one at once.
class Store {
 public:
  explicit Store(fs::path file) : file_(std::move(file)) {}

  const fs::path& get_file() const { return file_; }

  /// Empty if there is no file. Throws if it is damaged or newer.
  Contents read_contents() const;
  std::vector<TuningEntry> read() const { return read_contents().entries; }
  /// Throws if the cubin is missing, or is not what its name says.
  std::string read_machine_code(const std::string& hash) const;

  bool has_machine_code(const TuningEntry& entry) const;

  /// Throws, without writing anything, if `save` is bound to fail.
  void check_writable() const;
  /// Adds an entry, in place of one for the same launch. `cubins` has its machine code, by hash.
  void save(const TuningEntry& entry, const std::map<std::string, std::string>& cubins) const;
  /// Replaces the policy for the same program and GPU. An empty policy only removes it.
  void save_call_policy(const CallPolicy& policy) const;

  /// Also deletes their machine code, unless a tuning file in the same directory still names it.
  void remove_entries(const std::vector<TuningEntry>& removed) const;

 private:
  FileLock lock_for_writing() const;
  fs::path get_kernel_directory() const { return file_.parent_path() / "gridfit.kernels"; }
  fs::path get_cubin_path(const std::string& hash) const {
    return get_kernel_directory() / (hash + ".cubin");
  }

  fs::path file_;
};

}  // namespace gridfit::tuning_file
