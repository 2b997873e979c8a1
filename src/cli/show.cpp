#include <algorithm>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "report/kernel_names.hpp"
#include "report/table.hpp"
#include "support/json.hpp"
#include "support/log.hpp"
#include "support/runtime_settings.hpp"
#include "support/subprocess.hpp"
#include "toolkit/fatbin_reader.hpp"
#include "tuning_file/image_matcher.hpp"
#include "tuning_file/store.hpp"
#include "variant/abi.hpp"

namespace gridfit::cli {
namespace {

struct ShowOptions {
  std::string file = RuntimeSettings{}.file;
  std::vector<std::string> programs;
  std::string json;
  bool prunes = false;
  bool fails = false;
};

struct EntryStatus {
  const TuningEntry* entry;
  bool matches = false;
  std::string problem{};  ///< why `run` would not use it in full; empty if it would
};

/// Sets `matches` of the entries whose kernel is in `program`.
void match_program(const std::string& program, std::vector<EntryStatus>& statuses) {
  const fs::path path = fs::exists(program) || program.contains('/')
                            ? fs::path(program)
                            : find_on_path(program).value_or(program);
  const std::string bytes = read_file(path);
  std::vector<std::string_view> images;
  try {
    images = toolkit::list_images(bytes);
  } catch (const Error& error) {
    fail("cannot read {}: {}", program, error.what());
  }
  std::erase_if(images, [](std::string_view image) { return !toolkit::is_device_image(image); });
  if (images.empty())
    fail("{} has no CUDA device code; name the program or the libraries that have the kernels", program);
  for (const std::string_view image : images) {
    const tuning_file::ImageMatcher matcher(image);
    for (EntryStatus& status : statuses) status.matches = status.matches || matcher.matches(*status.entry);
  }
}

std::vector<EntryStatus> check_entries(const std::vector<TuningEntry>& entries,
                                       const tuning_file::Store& store,
                                       const std::vector<std::string>& programs) {
  std::vector<EntryStatus> statuses;
  for (const TuningEntry& entry : entries) statuses.push_back({&entry});
  for (const std::string& program : programs) match_program(program, statuses);
  for (auto& [entry, matches, problem] : statuses) {
    if (!store.has_machine_code(*entry)) problem = "its machine code is missing or damaged";
    if (entry->compiler_revision != variant_abi::kCompilerRevision &&
        std::ranges::any_of(entry->variants, &Variant::depends_on_compiler))
      problem = "tuned by another version of gridfit";
    if (!programs.empty() && !matches) problem = "the kernel has changed or is absent";
  }
  return statuses;
}

double get_speedup(const TuningEntry& entry) {
  return entry.variants.empty() || entry.variants[0].microseconds <= 0
             ? 1
             : entry.microseconds / entry.variants[0].microseconds;
}

std::string format_entries(const std::vector<EntryStatus>& statuses, bool has_programs) {
  report::Table table({"kernel", "GPU", "launch", ">before", ">speed-up", "status"});
  for (const auto& [entry, matches, problem] : statuses) {
    const std::string gain =
        entry->declared ? "new block"
                        : (entry->variants.empty() ? "none" : format_text("{:.2f}x", get_speedup(*entry)));
    table.add_row({report::shorten_kernel_name(entry->name), report::make_printable(entry->gpu),
                   format_launch_config(entry->shape), report::format_time(entry->microseconds), gain,
                   problem.empty() ? (has_programs ? "matches" : "") : "stale: " + problem});
  }
  return table.text();
}

std::string format_call_policies(const std::vector<CallPolicy>& policies) {
  if (policies.empty()) return "";
  report::Table table({"program", "GPU", "launches", "copies to the GPU", "copies from it", "allocations"});
  for (const CallPolicy& policy : policies) {
    const auto format_staging = [](uint64_t min_bytes) {
      return min_bytes > 0 ? "staged from " + report::format_bytes(min_bytes) : "-";
    };
    table.add_row({report::make_printable(policy.program), report::make_printable(policy.gpu),
                   policy.batches_launches() ? "batched" : "-", format_staging(policy.min_upload_bytes),
                   format_staging(policy.min_download_bytes), policy.keeps_allocations() ? "kept" : "-"});
  }
  return "\n" + table.text();
}

std::string format_entries_as_json(const std::vector<EntryStatus>& statuses,
                                   const std::vector<CallPolicy>& policies, bool has_programs) {
  Json kernels = Json::array();
  for (const auto& [entry, matches, problem] : statuses) {
    Json& kernel = kernels.emplace_back(Json{{"name", entry->name},
                                             {"symbol", entry->key.symbol},
                                             {"gpu", entry->gpu},
                                             {"architecture", entry->key.architecture},
                                             {"grid", entry->shape.grid},
                                             {"block", entry->shape.block},
                                             {"original_us", entry->microseconds},
                                             {"speedup", get_speedup(*entry)},
                                             {"stale_reason", problem}});
    if (has_programs) kernel["matches"] = matches;
  }
  return dump({{"command", "show"}, {"findings", Json::array()}, {"kernels", kernels}, {"calls", policies}});
}

int show_entries(const ShowOptions& options) {
  const tuning_file::Store store(options.file);
  if (!options.json.empty()) check_replaceable(options.json);
  if (!fs::exists(options.file)) fail("there is no tuning file {} (gridfit tune writes it)", options.file);
  const auto [entries, policies] = store.read_contents();
  const std::vector<EntryStatus> statuses = check_entries(entries, store, options.programs);
  const bool has_programs = !options.programs.empty();
  const std::string text =
      (entries.empty() ? "" : format_entries(statuses, has_programs)) + format_call_policies(policies);
  if (options.json != "-") write_stdout(text.empty() ? options.file + " has no entries.\n" : text);
  if (!options.json.empty())
    write_report_file(options.json, format_entries_as_json(statuses, policies, has_programs));

  if (options.prunes) {
    std::vector<TuningEntry> removed;
    for (const EntryStatus& status : statuses) {
      if (!status.matches) removed.push_back(*status.entry);
    }
    if (!removed.empty()) store.remove_entries(removed);
    log_message(
        format_text("removed {} of the {} entries from {}", removed.size(), entries.size(), options.file));
  }
  const bool is_stale =
      (entries.empty() && policies.empty()) ||
      std::ranges::any_of(statuses, [](const EntryStatus& status) { return !status.problem.empty(); });
  if (options.fails && is_stale)
    log_message("the tuning file is stale: run `gridfit tune`, then `gridfit show --prune`");
  return options.fails && is_stale ? 1 : 0;
}

}  // namespace

void add_show(CLI::App& app, Invocation& invocation) {
  const auto options = std::make_shared<ShowOptions>();
  CLI::App* command =
      app.add_subcommand("show", "List a tuning file, and which entries match a program; needs no GPU");
  command->add_option("PROGRAM", options->programs,
                      "The program, and any libraries or modules that have its kernels");
  command->add_option("--tuning", options->file, "The tuning file")->type_name("FILE")->capture_default_str();
  command->add_option("--json", options->json, "Write the list as JSON; - is stdout")->type_name("FILE");
  command->add_flag("--prune", options->prunes, "Delete the entries that match no PROGRAM")->needs("PROGRAM");
  command->add_flag("--fail", options->fails, "Exit with 1 if any entry is stale or there is none, for CI")
      ->needs("PROGRAM");
  command->footer("Examples:\n  gridfit show\n  gridfit show --fail ./app libsolver.so");
  command->callback([options, &invocation] { invocation.status = show_entries(*options); });
}

}  // namespace gridfit::cli
