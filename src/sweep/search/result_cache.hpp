#pragma once

#include <fstream>

#include "support/files.hpp"
#include "sweep/search/outcome.hpp"

namespace gridfit::sweep {

/// An append-only JSON Lines file of outcomes, so that a sweep can resume. I/O errors are ignored, because a
/// missing entry is simply measured again.
class ResultCache {
 public:
  /// If `directory` is empty, entries are kept only in memory.
  ResultCache(const fs::path& directory, const std::string& name) {
    if (directory.empty()) return;
    const fs::path file = directory / "sweeps" / (name + ".jsonl");
    std::ifstream in(file);
    for (std::string line; std::getline(in, line);) parse_line(line);
    std::error_code ignored;
    fs::create_directories(file.parent_path(), ignored);
    out_.open(file, std::ios::app);
  }

  const Outcome* find(const std::string& key) const {
    const auto found = entries_.find(key);
    return found != entries_.end() ? &found->second : nullptr;
  }

  void add(const std::string& key, const Outcome& outcome) {
    Json json = entries_[key] = outcome;
    json["key"] = key;
    out_ << "\n" + json.dump(-1, ' ', false, Json::error_handler_t::replace) << std::flush;
  }

 private:
  void parse_line(const std::string& line) try {
    const Json json = Json::parse(line);
    entries_.insert_or_assign(json.at("key").get<std::string>(), json.get<Outcome>());
  } catch (const Json::exception&) {
    return;
  }

  std::map<std::string, Outcome> entries_;
  std::ofstream out_;
};

}  // namespace gridfit::sweep
