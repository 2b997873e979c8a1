#include "hardware/gpus.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ranges>
#include <utility>
#include <vector>

#include "support/edit_distance.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace gridfit {
namespace {

constexpr size_t kMaxNameLength = 100;

struct ArchitectureLimits {
  unsigned architecture, threads_per_sm;
  uint64_t shared_kib, reserved_kib;
  unsigned fp64_ratio;
};

struct GpuModel {
  std::string_view name;
  unsigned architecture, sms;
};

// clang-format off
// docs/explain.md lists the sources of both tables.
constexpr auto kArchitectures = std::to_array<ArchitectureLimits>({
    {70, 2048, 96, 0, 2},    {75, 1024, 64, 0, 32},   {80, 2048, 164, 1, 2},   {86, 1536, 100, 1, 64},
    {87, 1536, 164, 1, 0},   {88, 1536, 100, 1, 0},   {89, 1536, 100, 1, 64},  {90, 2048, 228, 1, 2},
    {100, 2048, 228, 1, 2},  {103, 2048, 228, 1, 64}, {107, 1024, 228, 1, 0},  {110, 1536, 228, 1, 0},
    {120, 1536, 100, 1, 64}, {121, 1536, 100, 1, 64}});

/// The first model of each architecture is its default. An SM count of 0 is unknown or varies.
constexpr auto kModels = std::to_array<GpuModel>({
    {"V100", 70, 80},
    {"T4", 75, 40}, {"T4G", 75, 40}, {"T10", 75, 56}, {"T400", 75, 6}, {"T500", 75, 14},
    {"T550 Laptop", 75, 16}, {"T600", 75, 10}, {"T600 Laptop", 75, 14}, {"T1000", 75, 14},
    {"T1200 Laptop", 75, 16}, {"Quadro T1000", 75, 14}, {"Quadro T2000", 75, 16}, {"MX450", 75, 14},
    {"MX550", 75, 16}, {"GTX 1630", 75, 8}, {"GTX 1650", 75, 14}, {"GTX 1650 Max-Q", 75, 16},
    {"GTX 1650 Ti", 75, 16}, {"GTX 1650 SUPER", 75, 20}, {"GTX 1660", 75, 22}, {"GTX 1660 SUPER", 75, 22},
    {"GTX 1660 Ti", 75, 24}, {"RTX 2060", 75, 30}, {"RTX 2060 12GB", 75, 34}, {"RTX 2060 SUPER", 75, 34},
    {"RTX 2070", 75, 36}, {"RTX 2070 SUPER", 75, 40}, {"RTX 2080", 75, 46}, {"RTX 2080 SUPER", 75, 48},
    {"RTX 2080 Ti", 75, 68}, {"TITAN RTX", 75, 72}, {"Quadro RTX 3000", 75, 30}, {"Quadro RTX 4000", 75, 36},
    {"Quadro RTX 4000 Max-Q", 75, 40}, {"Quadro RTX 5000", 75, 48}, {"Quadro RTX 6000", 75, 72},
    {"Quadro RTX 8000", 75, 72}, {"CMP 30HX", 75, 22}, {"CMP 40HX", 75, 36}, {"CMP 50HX", 75, 56},
    {"A100", 80, 108}, {"A100X", 80, 108}, {"A800", 80, 108}, {"A30", 80, 56}, {"A30X", 80, 56},
    {"CMP 170HX", 80, 70},
    {"RTX 3090", 86, 82}, {"MX570", 86, 16}, {"MX570 A", 86, 16}, {"RTX 2050", 86, 16}, {"RTX 3050", 86, 20},
    {"RTX 3050 6GB", 86, 18}, {"RTX 3050 OEM", 86, 18}, {"RTX 3050 Laptop", 86, 16},
    {"RTX 3050 6GB Laptop", 86, 20}, {"RTX 3050 Ti Laptop", 86, 20}, {"RTX 3060", 86, 28},
    {"RTX 3060 Laptop", 86, 30}, {"RTX 3060 Ti", 86, 38}, {"RTX 3070", 86, 46}, {"RTX 3070 Laptop", 86, 40},
    {"RTX 3070 Ti", 86, 48}, {"RTX 3070 Ti Laptop", 86, 46}, {"RTX 3080", 86, 68}, {"RTX 3080 12GB", 86, 70},
    {"RTX 3080 Laptop", 86, 48}, {"RTX 3080 Ti", 86, 80}, {"RTX 3080 Ti Laptop", 86, 58},
    {"RTX 3090 Ti", 86, 84}, {"A2", 86, 10}, {"A10", 86, 72}, {"A10G", 86, 80}, {"A10M", 86, 56},
    {"A16", 86, 10}, {"A40", 86, 84}, {"RTX A400", 86, 6}, {"RTX A500", 86, 16}, {"RTX A500 Laptop", 86, 16},
    {"RTX A1000", 86, 18}, {"RTX A1000 Laptop", 86, 16}, {"RTX A1000 6GB Laptop", 86, 20},
    {"RTX A2000", 86, 26}, {"RTX A2000 Laptop", 86, 20}, {"RTX A3000 Laptop", 86, 32}, {"RTX A4000", 86, 48},
    {"RTX A4000 Laptop", 86, 40}, {"RTX A4500", 86, 56}, {"RTX A4500 Laptop", 86, 46}, {"RTX A5000", 86, 64},
    {"RTX A5000 Laptop", 86, 48}, {"RTX A5500", 86, 80}, {"RTX A5500 Laptop", 86, 58}, {"RTX A6000", 86, 84},
    {"CMP 70HX", 86, 30}, {"CMP 90HX", 86, 50},
    {"AGX Orin", 87, 16}, {"AGX Orin 32GB", 87, 14}, {"Orin NX", 87, 8}, {"Orin Nano", 87, 8},
    {"Orin Nano 4GB", 87, 4}, {"Orin", 87, 0},
    {"RTX 4090", 89, 128}, {"RTX 4050 Laptop", 89, 20}, {"RTX 4060", 89, 24}, {"RTX 4060 Laptop", 89, 24},
    {"RTX 4060 Ti", 89, 34}, {"RTX 4070", 89, 46}, {"RTX 4070 Laptop", 89, 36}, {"RTX 4070 SUPER", 89, 56},
    {"RTX 4070 Ti", 89, 60}, {"RTX 4070 Ti SUPER", 89, 66}, {"RTX 4080", 89, 76}, {"RTX 4080 Laptop", 89, 58},
    {"RTX 4080 SUPER", 89, 80}, {"RTX 4090 D", 89, 114}, {"RTX 4090 Laptop", 89, 76}, {"L2", 89, 0},
    {"L4", 89, 58}, {"L20", 89, 92}, {"L40", 89, 142}, {"L40S", 89, 142}, {"RTX 500 Ada Laptop", 89, 16},
    {"RTX 1000 Ada Laptop", 89, 20}, {"RTX 2000 Ada", 89, 22}, {"RTX 2000 Ada Laptop", 89, 24},
    {"RTX 3000 Ada Laptop", 89, 36}, {"RTX 3500 Ada Laptop", 89, 40}, {"RTX 4000 Ada", 89, 48},
    {"RTX 4000 SFF Ada", 89, 48}, {"RTX 4000 Ada Laptop", 89, 58}, {"RTX 4500 Ada", 89, 60},
    {"RTX 5000 Ada", 89, 100}, {"RTX 5000 Ada Laptop", 89, 76}, {"RTX 5880 Ada", 89, 110},
    {"RTX 6000 Ada", 89, 142},
    {"H100", 90, 132}, {"H100 SXM", 90, 132}, {"H100 PCIe", 90, 114}, {"H100 NVL", 90, 132},
    {"H200", 90, 132}, {"H200 NVL", 90, 132}, {"GH200", 90, 132}, {"H800", 90, 132}, {"H800 PCIe", 90, 114},
    {"H800 NVL", 90, 0}, {"H20", 90, 78},
    {"B200", 100, 148}, {"GB200", 100, 0},
    {"B300", 103, 148}, {"GB300", 103, 0},
    {"T5000", 110, 20}, {"T4000", 110, 12}, {"Thor", 110, 0}, {"AGX Thor", 110, 0},
    {"RTX 5090", 120, 170}, {"RTX 5050", 120, 20}, {"RTX 5050 Laptop", 120, 20}, {"RTX 5060", 120, 30},
    {"RTX 5060 Laptop", 120, 26}, {"RTX 5060 Ti", 120, 36}, {"RTX 5070", 120, 48},
    {"RTX 5070 Laptop", 120, 36}, {"RTX 5070 Ti", 120, 70}, {"RTX 5070 Ti Laptop", 120, 46},
    {"RTX 5080", 120, 84}, {"RTX 5080 Laptop", 120, 60}, {"RTX 5090 D", 120, 170},
    {"RTX 5090 D V2", 120, 170}, {"RTX 5090 Laptop", 120, 82}, {"RTX 6000D", 120, 156},
    {"RTX PRO 2000", 120, 34}, {"RTX PRO 4000", 120, 70}, {"RTX PRO 4000 SFF", 120, 70},
    {"RTX PRO 4500", 120, 82}, {"RTX PRO 5000", 120, 110}, {"RTX PRO 6000", 120, 188},
    {"RTX PRO 500 Laptop", 120, 0}, {"RTX PRO 1000 Laptop", 120, 0}, {"RTX PRO 2000 Laptop", 120, 0},
    {"RTX PRO 3000 Laptop", 120, 0}, {"RTX PRO 4000 Laptop", 120, 0}, {"RTX PRO 5000 Laptop", 120, 0},
    {"GB10", 121, 48}});
// clang-format on

std::string normalize_name(std::string_view name) {
  std::string key;
  for (const unsigned char character : name) {
    if (std::isalnum(character) != 0) key += static_cast<char>(std::tolower(character));
  }
  for (const std::string_view brand : {"nvidia", "geforce", "tesla", "jetson", "rtx"}) {
    if (key.starts_with(brand)) key.erase(0, brand.size());
  }
  return key;
}

/// Also accepts nvidia-smi names, which append memory size and form factor: "A100-SXM4-80GB".
const GpuModel* find_model(std::string name) {
  std::ranges::replace(name, '-', ' ');
  // Words are dropped in stages, because memory size, power class or bus can change the SM count.
  std::array<std::string, 4> keys;
  for (const std::string_view part : split(name, ' ')) {
    const std::string word = normalize_name(part);
    if (is_one_of(word, {"generation", "gpu", "blackwell", "workstation", "server", "edition", "with",
                         "design", "nvgpu", "active", "ac", "3e"}))
      continue;
    const size_t unit = word.find_first_not_of("0123456789");
    const bool is_memory =
        word.starts_with("hbm") || word.starts_with("sxm") ||
        (unit != 0 && unit != std::string::npos && is_one_of(word.substr(unit), {"g", "gb"}));
    const size_t stage_count = is_memory ? 1 : (is_one_of(word, {"max", "q"}) ? 2 : (word == "pcie" ? 3 : 4));
    for (size_t stage = 0; stage < stage_count; ++stage) keys.at(stage) += word;
  }
  for (const std::string& key : keys) {
    for (const GpuModel& model : kModels) {
      std::string model_key;
      for (const std::string_view word : split(model.name, ' ')) model_key += normalize_name(word);
      if (model_key == key) return &model;
    }
  }
  return nullptr;
}

Gpu make_gpu(std::string name, unsigned architecture, unsigned sms) {
  const auto* limits = std::ranges::find(kArchitectures, architecture, &ArchitectureLimits::architecture);
  if (limits == kArchitectures.end()) {
    fail("gridfit has no limits for sm_{}; it knows sm_{}", architecture,
         join(kArchitectures | std::views::transform(&ArchitectureLimits::architecture), ", sm_"));
  }
  return {std::move(name),
          architecture,
          sms,
          limits->threads_per_sm,
          limits->shared_kib * 1024,
          (limits->shared_kib - limits->reserved_kib) * 1024,
          limits->reserved_kib * 1024};
}

}  // namespace

Gpu find_gpu(std::string_view name, unsigned sms) {
  const std::string truncated_name(name.substr(0, kMaxNameLength));
  if (const GpuModel* model = find_model(truncated_name))
    return make_gpu(std::string(model->name), model->architecture, sms != 0 ? sms : model->sms);
  const std::string key = normalize_name(truncated_name);
  std::vector<std::string> known_names;
  std::ranges::transform(kModels, std::back_inserter(known_names),
                         [](const GpuModel& model) { return std::string(model.name); });
  for (const ArchitectureLimits& limits : kArchitectures) {
    const std::string number = std::to_string(limits.architecture);
    known_names.push_back("sm_" + number);
    if (key == number || key == "sm" + number || key == "sm" + number + "a" || key == "sm" + number + "f")
      return make_gpu(known_names.back(), limits.architecture, sms);
  }
  if (unsigned architecture = 0;
      key.starts_with("sm") &&
      std::from_chars(key.data() + 2, key.data() + key.size(), architecture).ec == std::errc() &&
      !std::ranges::contains(kArchitectures, architecture, &ArchitectureLimits::architecture))
    return make_gpu(truncated_name, architecture, sms);
  std::ranges::stable_sort(known_names, {}, [&](const std::string& other) {
    return std::pair(!key.starts_with(normalize_name(other)),
                     compute_edit_distance(key, normalize_name(other)));
  });
  fail(
      "unknown GPU '{}'; the nearest names are {}. For any other, give its architecture and SMs, such as "
      "--gpu sm_86 --sms 82",
      name, join(known_names | std::views::take(4), ", "));
}

unsigned get_fp64_ratio(const Gpu& gpu) {
  const auto* limits = std::ranges::find(kArchitectures, gpu.architecture, &ArchitectureLimits::architecture);
  return limits != kArchitectures.end() ? limits->fp64_ratio : 0;
}

Gpu get_default_gpu(unsigned architecture) {
  const auto* model = std::ranges::find(kModels, architecture, &GpuModel::architecture);
  return find_gpu(model != kModels.end() ? std::string(model->name) : format_text("sm_{}", architecture));
}

}  // namespace gridfit
