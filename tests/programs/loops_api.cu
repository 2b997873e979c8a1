// loops_api cpu|gpu: compares for_each, map and dispatch with serial loops. Exits nonzero on failure.
#include <cuda/std/mdspan>
#include <cuda/std/span>
#include <gridfit/crossover.cuh>
#include <random>
#include <vector>

#include "expect.cuh"

namespace cs = cuda::std;

enum class Memory { pageable, managed, device };

/// An array in the given kind of memory, with its expected contents on the host.
template <class T>
struct Array {
  Array(size_t count, Memory memory, std::mt19937& random)
      : expected(count), host(count), data(host.data()), memory(memory) {
    for (T& element : expected) element = T(random() % 100);
    if (memory == Memory::managed) cudaMallocManaged(&data, count * sizeof(T));
    if (memory == Memory::device) cudaMalloc(&data, count * sizeof(T));
    copy(data, expected.data());
  }
  Array(const Array&) = delete;
  ~Array() {
    if (memory != Memory::pageable) cudaFree(data);
  }
  void copy(T* destination, const T* from) const {
    if (memory == Memory::pageable) return void(memmove(destination, from, host.size() * sizeof(T)));
    cudaMemcpy(destination, from, host.size() * sizeof(T), cudaMemcpyDefault);
    cudaDeviceSynchronize();
  }
  bool matches_expected() {
    copy(host.data(), data);
    return memcmp(host.data(), expected.data(), host.size() * sizeof(T)) == 0;
  }
  cs::span<T> span() const { return {data, host.size()}; }

  std::vector<T> expected, host;
  T* data;
  Memory memory;
};

using Sizes = cs::array<size_t, 3>;
using Strided = cs::layout_stride::mapping<cs::dextents<size_t, 3>>;

/// A random axis order, padding and offset.
struct Layout {
  Layout(Sizes shape, bool may_broadcast, std::mt19937& random, bool is_transposed = false)
      : sizes(shape), offset(random() % 2 * (random() % 19)) {
    int order[] = {2, 1, 0};
    if (random() % 3 == 0) std::shuffle(order, order + 3, random);
    if (is_transposed) std::swap(order[0], order[1]);
    size_t step = random() % 8 == 0 ? 2 : 1;
    for (const int axis : order) {
      if (may_broadcast && random() % 6 == 0) sizes[axis] = 1;
      strides[axis] = step;
      step = step * sizes[axis] + (random() % 3 == 0 ? random() % 7 : 0);
    }
  }
  size_t get_offset(size_t i, size_t j, size_t k) const {
    return offset + i % sizes[0] * strides[0] + j % sizes[1] * strides[1] + k % sizes[2] * strides[2];
  }
  size_t get_span_size() const { return get_offset(sizes[0] - 1, sizes[1] - 1, sizes[2] - 1) + 1; }
  template <class T>
  auto make_mdspan(T* data) const {
    return cs::mdspan(data + offset, Strided({sizes}, strides));
  }

  Sizes sizes, strides;
  size_t offset;
};

struct Mix {
  template <class A, class B, class C>
  __host__ __device__ int operator()(A a, B b, C old) const {
    return int(a) * 3 + int(b) - int(old) / 2 & 127;
  }
};

struct Triple {
  Triple() = default;
  __host__ __device__ Triple(int value) : a(value), b(value + 1), c(-value) {}
  __host__ __device__ explicit operator int() const { return a + b + c; }
  int a, b, c;
};

template <class Out, class A, class B, class Where>
void test_map(Where where, Memory memory) {
  std::mt19937 random(sizeof(Out) + 8 * sizeof(A));
  for (int round = 0; round < 80; ++round) {
    const auto pick_size = [&](std::initializer_list<size_t> sizes) {
      return sizes.begin()[random() % sizes.size()];
    };
    Sizes shape{pick_size({1, 1, 3}), pick_size({1, 2, 17, 65}), pick_size({1, 15, 64, 65, 511, 1040})};
    if (round % 10 == 0) shape = {1, 1, pick_size({65535, 65536, 700001})};
    if (round % 4 == 1) shape = {pick_size({1, 2}), pick_size({128, 129, 300}), pick_size({128, 143, 261})};
    const Layout destination(shape, false, random), first(shape, true, random, round % 8 == 1),
        second(shape, true, random, round % 4 == 1);
    Array<Out> out(destination.get_span_size(), memory, random);
    const Array<A> a(first.get_span_size(), memory, random);
    const Array<B> b(second.get_span_size(), memory, random);
    for (size_t i = 0; i < shape[0]; ++i)
      for (size_t j = 0; j < shape[1]; ++j)
        for (size_t k = 0; k < shape[2]; ++k) {
          Out& element = out.expected[destination.get_offset(i, j, k)];
          element = Out(
              Mix{}(a.expected[first.get_offset(i, j, k)], b.expected[second.get_offset(i, j, k)], element));
        }
    gridfit::map(where, destination.make_mdspan(out.data), Mix{}, first.make_mdspan(a.data),
                 second.make_mdspan(b.data), destination.make_mdspan(out.data));
    EXPECT(out.matches_expected());
  }
}

struct Count {
  unsigned char* marks;
  size_t width, height;
  __host__ __device__ void operator()(size_t x, size_t y = 0, size_t z = 0) const {
    ++marks[(z * height + y) * width + x];
  }
};

template <class Where>
void test_for_each(Where where, Memory memory) {
  std::mt19937 random(1);
  for (const auto& [w, h, d] : {Sizes{1, 1, 1},
                                {257, 1, 1},
                                {3000001, 1, 1},
                                {33, 9, 1},
                                {2, 600000, 1},
                                {1500, 1001, 1},
                                {3, 2, 70000}}) {
    Array<unsigned char> marks(w * h * d, memory, random);
    for (unsigned char& mark : marks.expected) ++mark;
    const Count count{marks.data, w, h};
    gridfit::for_each(where, {w, size_t{0}}, count);
    if (h == 1) gridfit::for_each(where, w, count);
    if (h > 1 && d == 1) gridfit::for_each(where, {w, h}, count);
    if (d > 1) gridfit::for_each(where, {w, h, d}, count);
    EXPECT(marks.matches_expected());
  }
}

template <int Factor>
struct Multiply {
  __host__ __device__ long operator()(int x) const { return long{x} * Factor; }
};

template <class Where>
void test_dispatch(Where where, Memory memory) {
  std::mt19937 random(2);
  for (const size_t count : {1, 300, 2049, 100003, 3000000}) {
    Array<signed char> tags(count, memory, random);
    Array<long> out(count, memory, random);
    const Array<int> in(count, memory, random);
    const auto run_dispatch = [&] {
      tags.copy(tags.data, tags.expected.data());
      gridfit::dispatch(where, tags.span(), out.span(), in.span(), Multiply<1>{}, Multiply<2>{},
                        Multiply<3>{});
      if constexpr (std::is_same_v<Where, cudaStream_t>) gridfit::wait(where);
    };
    for (int round = 0; round < 10; ++round) {
      for (size_t i = 0; i < count; ++i)
        out.expected[i] =
            in.expected[i] *
            (1 + (tags.expected[i] = round % 3 == 2
                                         ? 3 * i / count
                                         : std::min<unsigned>(random() % (3 + 9 * (round % 3)), 2)));
      run_dispatch();
      EXPECT(out.matches_expected());
    }
    Array<int> in_place(count, memory, random);
    for (int& tag : in_place.expected) tag %= 2;
    in_place.copy(in_place.data, in_place.expected.data());
    for (int& tag : in_place.expected) tag *= 3;
    gridfit::dispatch(where, in_place.span(), in_place.span(), in_place.span(), Multiply<2>{}, Multiply<3>{});
    EXPECT(in_place.matches_expected());
    for (const signed char invalid_tag : {3, -1}) {
      tags.expected[count / 2] = invalid_tag;
      EXPECT(is_rejected("out of range", run_dispatch) && out.matches_expected());
    }
  }
}

struct Sum {
  __host__ __device__ float operator()(float a, float b = 0) const { return a + b; }
};

void test_invalid_operands() {
  std::vector<float> data(100, 1), longer(101), empty;
  using Span = cs::span<float>;
  const auto make_matrix = [&](size_t first, size_t rows, size_t columns, size_t row_step, size_t step) {
    return cs::mdspan(&data[first], cs::layout_stride::mapping(cs::dextents<size_t, 2>(rows, columns),
                                                               cs::array{row_step, step}));
  };
  EXPECT(is_rejected("input 2 has shape 101, which does not broadcast to the output shape 100",
                     [&] { gridfit::map(gridfit::cpu, data, Sum{}, data, longer); }));
  EXPECT(is_rejected("partly overlaps",
                     [&] { gridfit::map(gridfit::cpu, Span(&data[1], 50), Sum{}, Span(&data[0], 50)); }));
  EXPECT(is_rejected("partly overlaps", [&] {
    gridfit::map(gridfit::cpu, make_matrix(0, 10, 10, 10, 1), Sum{}, make_matrix(0, 10, 10, 1, 10));
  }));
  EXPECT(is_rejected("partly overlaps", [&] {
    gridfit::map(gridfit::cpu, make_matrix(0, 10, 10, 10, 1), Sum{}, Span(&data[90], 10));
  }));
  EXPECT(is_rejected("tags.size()=3, out.size()=100, in.size()=100",
                     [&] { gridfit::dispatch(gridfit::cpu, std::vector<int>(3), data, data, Sum{}); }));
  EXPECT(data == std::vector<float>(100, 1));
  gridfit::map(gridfit::cpu, empty, Sum{}, empty);
  gridfit::map(gridfit::cpu, make_matrix(0, 10, 5, 10, 1), Sum{}, make_matrix(5, 10, 5, 10, 1),
               make_matrix(0, 10, 5, 10, 1));
  gridfit::map(gridfit::cpu, make_matrix(0, 1, 50, 100, 2), Sum{}, make_matrix(1, 1, 50, 100, 2));
  EXPECT(data[0] == 2 && data[4] == 1 && data[99] == 1);
}

void test_64_bit_indices() {
  constexpr size_t kCount = (size_t{1} << 32) + 77;
  unsigned char* data = nullptr;
  if (cudaMalloc(&data, kCount) != cudaSuccess) return;
  const cs::span<unsigned char> all(data, kCount);
  gridfit::for_each(cudaStreamLegacy, kCount, [=] __device__(size_t i) { data[i] = i % 251; });
  gridfit::map(cudaStreamLegacy, all, [] __device__(unsigned char x) { return x + 1; }, all);
  gridfit::map(
      cudaStreamLegacy, all.subspan(1), [] __device__(unsigned char x) { return x + 1; }, all.subspan(1));
  unsigned char last = 0;
  cudaMemcpy(&last, data + kCount - 1, 1, cudaMemcpyDeviceToHost);
  EXPECT(last == (kCount - 1) % 251 + 2);
  EXPECT(is_rejected("cannot access device memory", [&] { gridfit::map(gridfit::cpu, all, Sum{}, all); }));
  cudaFree(data);
}

void test_crossover() {
  const gridfit::crossover_table table{
      {{300, 2, 1, 9}, {1200, 5, 9, 9}, {4800, 20, 9, 30}, {19200, 80, 9, 90}}};
  EXPECT(table.with_device_data() == 4800 && table.with_host_data() == 0);
  int calls = 0;
  EXPECT(gridfit::detail::sample_median_seconds([&] { return ++calls <= 12 ? 8e-3 : 60e-6; }) == 60e-6);
}

template <class Where>
void test_map_and_dispatch(Where where, Memory memory) {
  test_map<unsigned char, unsigned char, signed char>(where, memory);
  test_map<float, short, unsigned char>(where, memory);
  test_map<short, double, float>(where, memory);
  test_map<Triple, int, int>(where, memory);
  test_dispatch(where, memory);
}

int main(int, char** argv) {
  test_map_and_dispatch(gridfit::automatic, Memory::pageable);
  if (strcmp(argv[1], "cpu") == 0) {
    test_map_and_dispatch(gridfit::cpu, Memory::pageable);
    test_for_each(gridfit::cpu, Memory::pageable);
    test_invalid_operands();
    test_crossover();
    return failure_count;
  }
  for (const Memory memory : {Memory::device, Memory::pageable})
    test_map_and_dispatch(cudaStreamLegacy, memory);
  test_for_each(cudaStreamLegacy, Memory::device);
  test_for_each(gridfit::automatic, Memory::managed);
  test_map_and_dispatch(gridfit::automatic, Memory::device);
  test_64_bit_indices();
  cudaDeviceReset();
  test_dispatch(cudaStreamLegacy, Memory::pageable);
  return std::min(failure_count.load(), 100);
}
