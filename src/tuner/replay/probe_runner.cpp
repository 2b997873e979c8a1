#include "tuner/replay/probe_runner.hpp"

#include <algorithm>
#include <bit>
#include <span>

namespace gridfit::tuner {
namespace {

constexpr size_t kEntryWords = sizeof(probe_table::Entry) / sizeof(uint64_t);

std::vector<uint64_t> build_table(const ProbeInput& input) {
  std::vector<uint64_t> words(probe_table::get_entries_index(input.root_entries.size()));
  words[probe_table::kExitOnStray] = input.exits_on_stray ? 1 : 0;
  words[probe_table::kRangeCount] = input.searched_entries.size();
  const auto append_entry = [&](const probe_table::Entry& entry) {
    std::ranges::copy(std::bit_cast<std::array<uint64_t, kEntryWords>>(entry), std::back_inserter(words));
  };
  std::ranges::for_each(input.root_entries, append_entry);
  append_entry({});
  std::ranges::for_each(input.searched_entries, append_entry);
  return words;
}

}  // namespace

ProbeResult ProbeRunner::run(const ProbeInput& input, const LaunchArguments& arguments,
                             const std::function<void()>& reset_data) {
  std::vector<uint64_t> words = build_table(input);
  if (words.size() > table_words_) table_ = gpu::Memory(sizeof(uint64_t) * (table_words_ = words.size()));
  for (const auto* entries : {&input.root_entries, &input.searched_entries}) {
    for (const probe_table::Entry& entry : *entries) {
      if (entry.storable.size != 0) stream_.clear({entry.shadow, entry.storable.size});
    }
  }
  stream_.upload(table_.get_address(), words.data(), sizeof(uint64_t) * words.size());

  const auto run_once = [&] {
    reset_data();
    stream_.synchronize();
    const auto start = Clock::now();
    stream_.launch_helper("set_deadline", {},
                          table_.get_address() + sizeof(uint64_t) * probe_table::kDeadline,
                          static_cast<uint64_t>(std::clamp(input.timeout.count(), 0.0, 1e6) * 1e9));
    launcher_.launch(probe_, input.shape, arguments, table_.get_address());
    ProbeResult result = read_result(input, words);
    result.duration = Clock::now() - start;
    return result;
  };
  ProbeResult first = run_once();
  if ((first.status & ~uint64_t{probe_table::kWriteConflict}) != 0) return first;
  ProbeResult second = run_once();
  second.duration = std::min(first.duration, second.duration);
  return second;
}

ProbeResult ProbeRunner::read_result(const ProbeInput& input, std::vector<uint64_t>& words) const {
  stream_.download(words.data(), table_.get_address(), sizeof(uint64_t) * words.size());
  const auto get_row = [&](size_t row) {
    return std::span(words).subspan(probe_table::get_row_index(row), probe_table::kColumnCount);
  };
  const auto merge_bits = [&](size_t row) {
    return std::ranges::fold_left(get_row(row), uint64_t{0}, std::bit_or{});
  };
  ProbeResult result{merge_bits(probe_table::kStatusRow), merge_bits(probe_table::kExecutedStoresRow),
                     words[probe_table::kRaceAddress], words[probe_table::kStrayAddress]};
  for (size_t row = probe_table::kFirstRootRow; const uint64_t pointer : input.root_pointers) {
    const uint64_t begin = ~std::ranges::max(get_row(row++));
    const uint64_t end = std::ranges::max(get_row(row++));
    result.root_extents.push_back(
        end == 0 ? OffsetRange{}
                 : OffsetRange{static_cast<int64_t>(begin - pointer), static_cast<int64_t>(end - pointer)});
  }
  const size_t first_searched = words.size() - kEntryWords * input.searched_entries.size();
  for (size_t i = first_searched; i < words.size(); i += kEntryWords)
    result.searched_usage.push_back(words[i + offsetof(probe_table::Entry, usage) / sizeof(uint64_t)]);
  return result;
}

}  // namespace gridfit::tuner
