// Measures the problem size from which the GPU is faster than the CPU.
#pragma once

#include <gridfit/loops.cuh>
#include <iomanip>
#include <memory>
#include <ostream>
#include <vector>

namespace gridfit {

struct crossover_table {
  struct row {
    std::size_t elements;
    /// Microseconds per `map`, including synchronisation. The GPU times are infinite if there is no GPU.
    double cpu, gpu_with_device_data, gpu_with_host_data;
  };
  std::vector<row> rows;

  /// The smallest size from which the GPU is faster at every measured size, or 0 if there is none.
  [[nodiscard]] std::size_t with_device_data() const {
    return find_crossover_size(&row::gpu_with_device_data);
  }
  [[nodiscard]] std::size_t with_host_data() const { return find_crossover_size(&row::gpu_with_host_data); }

  friend std::ostream& operator<<(std::ostream& out, const crossover_table& table) {
    std::ostream text(out.rdbuf());  // preserves the format flags of `out`
    text << "  elements      CPU, us   GPU, us: data on the GPU   on the host\n"
         << std::fixed << std::setprecision(1);
    for (const row& table_row : table.rows) {
      text << std::setw(10) << table_row.elements << std::setw(13) << table_row.cpu << std::setw(27)
           << table_row.gpu_with_device_data << std::setw(14) << table_row.gpu_with_host_data << "\n";
    }
    for (const auto& [location, size] :
         {std::pair{"GPU", table.with_device_data()}, {"host", table.with_host_data()}}) {
      text << "With the data on the " << location << ", the GPU ";
      size != 0 ? text << "wins from " << size << " elements.\n" : text << "does not win.\n";
    }
    return out;
  }

 private:
  std::size_t find_crossover_size(double row::* gpu) const {
    std::size_t size = 0;
    for (auto table_row = rows.rbegin(); table_row != rows.rend() && (*table_row).*gpu < table_row->cpu;
         ++table_row)
      size = table_row->elements;
    return size;
  }
};

namespace detail {

template <class T>
class device_array {
 public:
  explicit device_array(const std::vector<T>& host) : size_(host.size()) {
    void* memory = nullptr;
    check_cuda(cudaMalloc(&memory, size_ * sizeof(T)));
    data_ = {static_cast<T*>(memory), cudaFree};
    check_cuda(cudaMemcpy(memory, host.data(), size_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  T* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  std::size_t size_;
  std::shared_ptr<T> data_;
};

/// Samples for up to 0.2 s, so that a transient stall does not set the median. One occurs when newly woken
/// threads share a core for several time slices.
template <class Sample>
double sample_median_seconds(Sample sample) {
  std::vector<double> times;
  for (double total = 0; times.size() < 3 || (total < 0.2 && times.size() < 101);)
    total += times.emplace_back(sample());
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

template <class Action>
double measure_median_microseconds(Action action) {
  action();
  return 1e6 * sample_median_seconds([&] { return measure_seconds(action); });
}

template <class T>
std::vector<T> repeat_samples(const std::vector<T>& samples, std::size_t count) {
  if (samples.empty())
    throw invalid_launch_error("gridfit::crossover: each input needs at least 1 sample, but one has 0");
  std::vector<T> elements(count);
  for (std::size_t i = 0; i < count; ++i) elements[i] = samples[i % samples.size()];
  return elements;
}

template <class Out, class Function, class... In>
crossover_table::row measure_cpu_and_gpu(std::size_t count, const Function& function,
                                         const std::vector<In>&... in) {
  std::vector<Out> out(count);
  crossover_table::row row{count, measure_median_microseconds([&] { map(cpu, out, function, in...); }),
                           HUGE_VAL, HUGE_VAL};
  const auto on_gpu = [&](auto&& output, const auto&... from) {
    return measure_median_microseconds([&] {
      map(cudaStreamLegacy, output, function, from...);
      check_cuda(cudaStreamSynchronize(cudaStreamLegacy));
    });
  };
  if (!has_gpu()) return row;
  row.gpu_with_host_data = on_gpu(out, in...);
  row.gpu_with_device_data = on_gpu(device_array(out), device_array(in)...);
  return row;
}

}  // namespace detail

/// Times `map` with `function` on the CPU and the GPU, from 300 to 20 million elements or until the CPU takes
/// 0.2 s. The inputs repeat `samples`.
template <class Out, class Function, class... In>
[[nodiscard]] crossover_table crossover(const Function& function, const std::vector<In>&... samples) {
  crossover_table table;
  for (std::size_t count = 300; count < 20'000'000 && (table.rows.empty() || table.rows.back().cpu < 2e5);
       count *= 4) {
    table.rows.push_back(
        detail::measure_cpu_and_gpu<Out>(count, function, detail::repeat_samples(samples, count)...));
  }
  return table;
}

}  // namespace gridfit
