#include "sweep/worker/kernel_runner.hpp"

#include <algorithm>

namespace gridfit::sweep {
namespace {

using gpu::check;
using gpu::get_driver;

constexpr double kClearLoser = 1.3;
constexpr double kJitterUs = 5;
constexpr size_t kRounds = 9;
/// A launch this long averages its own noise, so it needs fewer repeats.
constexpr double kLongUs = 5000;
constexpr size_t kLongRounds = 3;

}  // namespace

KernelRunner::KernelRunner(Specification specification)
    : specification_(std::move(specification)), data_(specification_.arguments.size()) {
  const Scope scope = specification_.make_argument_scope();
  for (size_t i = 0; i < data_.size(); ++i) {
    const Argument& argument = specification_.arguments[i];
    Data& data = data_[i];
    data.initial = argument.make(argument.fill, scope);
    if (!argument.is_passed) continue;
    passed_.push_back(i);
    pointers_.push_back(argument.is_array ? static_cast<void*>(&data.address) : data.initial.data());
    if (!argument.is_array) continue;
    if (argument.expected) data.reference = argument.make(*argument.expected, scope);
    if (argument.expected && data.reference.size() != data.initial.size())
      fail("the reference for {} has another length", argument.name);
    data.memory = gpu::Memory(data.initial.size());
    data.address = data.memory.get_address();
    data.buffer = &snapshot_.add({data.address, data.initial.size()});
  }
  upload();
}

void KernelRunner::upload() {
  for (const Data& data : data_) {
    if (data.address != 0)
      stream_.upload(data.buffer->backup.get_address(), data.initial.data(), data.initial.size());
    if (!data.reference.empty())
      stream_.upload(data.buffer->reference_output.get_address(), data.reference.data(),
                     data.reference.size());
  }
}

std::vector<double> KernelRunner::time(const std::vector<std::function<void()>>& jobs) {
  return timer_.measure(jobs, 1, [this] { snapshot_.restore_all(); });
}

std::string KernelRunner::download(const Data& data) const {
  std::string bytes(data.initial.size(), '\0');
  stream_.download(bytes.data(), data.address, bytes.size());
  return bytes;
}

KernelRunner::Loaded KernelRunner::load(const Trial& trial) {
  gpu::Module module = gpu::load_module(trial.binary.cubin.data());
  CUfunction function = gpu::find_function(module, trial.binary.symbol.c_str());
  size_t count = 0;
  for (size_t offset = 0, size = 0;
       get_driver().cuFuncGetParamInfo(function, count, &offset, &size) == CUDA_SUCCESS; ++count) {
    if (count >= passed_.size()) continue;
    const Data& data = data_[passed_[count]];
    const size_t given = data.address != 0 ? sizeof data.address : data.initial.size();
    if (given != size)
      fail("the argument {} has {} bytes, and the kernel takes {}",
           specification_.arguments[passed_[count]].name, given, size);
  }
  if (count != passed_.size()) fail("the kernel takes {} arguments, and {} are given", count, passed_.size());
  for (size_t i = 0; i < data_.size(); ++i) {
    const Argument& argument = specification_.arguments[i];
    if (!argument.is_symbol) continue;
    CUdeviceptr address = 0;
    size_t size = 0;
    check(get_driver().cuModuleGetGlobal(&address, &size, module.get(), argument.name.c_str()),
          "find the variable " + argument.name);
    if (size < data_[i].initial.size())
      fail("the variable {} has room for only {} bytes", argument.name, size);
    stream_.upload(address, data_[i].initial.data(), data_[i].initial.size());
  }
  gpu::allow_shared_memory(function, trial.shared_bytes);
  return {std::move(module), [this, function, shape = trial.shape, shared = trial.shared_bytes] {
            check(gpu::launch(function, shape, shared, stream_.get_handle(), pointers_.data()),
                  "launch the kernel");
          }};
}

std::string KernelRunner::difference() const {
  for (size_t i = 0; i < data_.size(); ++i) {
    const Data& data = data_[i];
    if (data.reference.empty() ||
        snapshot_.get_comparator().compare(std::array{data.buffer->get_pair()}) == gpu::Difference::none)
      continue;
    if (std::string found = specification_.arguments[i].difference(download(data), data.reference);
        !found.empty())
      return found;
  }
  return "";
}

Outcome KernelRunner::run_baseline(const Trial& trial) {
  const Loaded loaded = load(trial);
  const double microseconds = time({loaded.launch})[0];
  bool shows_something = false;
  for (size_t i = 0; i < data_.size(); ++i) {
    const Argument& argument = specification_.arguments[i];
    if (data_[i].address == 0 || !argument.is_compared) continue;
    if (!argument.expected) data_[i].reference = download(data_[i]);
    shows_something = shows_something || argument.expected || data_[i].reference != data_[i].initial;
  }
  if (!shows_something)
    fail(
        "it changes no array that is compared, so nothing could be verified; give it other data, such as "
        "random");
  upload();
  return {"correct", "", microseconds};
}

Outcome KernelRunner::measure(const Trial& trial, double best_us) {
  const Loaded loaded = load(trial);
  const double first = time({loaded.launch})[0];
  if (first > kClearLoser * best_us + kJitterUs) return {"correct", "", first};
  if (!difference().empty()) {
    upload();  // an earlier trial may have written out of bounds
    time({loaded.launch});
    if (const std::string found = difference(); !found.empty()) return {"correctness", found};
  }
  are_launches_long_ = first > kLongUs;
  return {"correct", "", are_launches_long_ ? first : compute_median(time({3, loaded.launch})), true};
}

std::vector<TimingEstimate> KernelRunner::time_interleaved(const std::vector<Trial>& trials) {
  std::vector<Loaded> loaded;
  loaded.reserve(trials.size());
  for (const Trial& trial : trials) loaded.push_back(load(trial));
  return measure_interleaved(
      trials.size(), are_launches_long_ ? kLongRounds : kRounds, [&](const std::vector<size_t>& order) {
        std::vector<std::function<void()>> jobs(order.size());
        std::ranges::transform(order, jobs.begin(), [&](size_t i) { return loaded[i].launch; });
        return time(jobs);
      });
}

}  // namespace gridfit::sweep
