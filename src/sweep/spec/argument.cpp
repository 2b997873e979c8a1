#include "sweep/spec/argument.hpp"

#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <regex>

#include "support/error.hpp"

namespace gridfit::sweep {
namespace {

constexpr uint64_t kMaxBytes = uint64_t{64} << 30;

template <class T, class Intermediate = T>
Type make_type(std::string_view name, std::string_view numpy, double tolerance = 0) {
  const auto store = [](char* to, long double value) {
    if constexpr (std::is_integral_v<T>) {
      if (!(value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max()))
        fail("{} is outside the element type's range, {} to {}", static_cast<double>(value),
             +std::numeric_limits<T>::min(), +std::numeric_limits<T>::max());
    }
    const T element(static_cast<Intermediate>(value));
    std::memcpy(to, &element, sizeof element);
  };
  const auto load = [](const char* from) -> long double {
    T element;
    std::memcpy(static_cast<void*>(&element), from, sizeof element);
    return static_cast<Intermediate>(element);
  };
  return {name, numpy, sizeof(T), tolerance, store, load};
}

/// Returns the payload of a .npy file, or the entire contents of any other file.
std::string read_array(const fs::path& path, const Type& type) {
  std::string bytes = read_file(path);
  if (!bytes.starts_with("\x93NUMPY")) {
    if (has_extension(path, ".npy"))
      fail("{} has no NumPy header; write it with numpy.save, or name raw data .bin", path.string());
    return bytes;
  }
  const size_t width = bytes.size() > 6 && bytes[6] == 1 ? 2 : 4;
  uint32_t length = 0;
  if (bytes.size() >= 8 + width) std::memcpy(&length, &bytes[8], width);
  if (length > UINT16_MAX || bytes.size() < 8 + width + length)
    fail("{} has an invalid .npy header length of {} bytes", path.string(), length);
  const std::string header = bytes.substr(8 + width, length).substr(0, 1024);
  std::smatch found;
  if (!std::regex_search(header, found, std::regex(R"('descr': *'[<|]([a-z]\d+)')")) ||
      found[1].str() != type.numpy) {
    fail("{} does not hold little-endian {}", path.string(), type.name);
  }
  if (header.contains("'fortran_order': True"))
    fail("{} is in Fortran order; save it in C order", path.string());
  if (!std::regex_search(header, found, std::regex(R"('shape': *\(([\d, ]*)\))")))
    fail("{} has no shape", path.string());
  const std::string product =
      std::regex_replace(found[1].str() + ",", std::regex("(\\d+)[, ]+|[, ]+"), "$1*");
  const int64_t count = evaluate((product == "*" ? "" : product) + "1", {}, "the shape").to_integer();
  bytes.erase(0, 8 + width + length);
  if (bytes.size() != count * type.bytes)
    fail("{} has {} bytes of data, but its shape requires {}", path.string(), bytes.size(),
         count * type.bytes);
  return bytes;
}

/// Marsaglia's polar method, which consumes random bits in the order that `numpy.random.randn` does.
class NormalDistribution {
 public:
  double operator()(std::mt19937& random) {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    for (;;) {
      const double x = draw_coordinate(random), y = draw_coordinate(random), squared_radius = x * x + y * y;
      if (squared_radius >= 1 || squared_radius == 0) continue;
      const double scale = std::sqrt(-2 * std::log(squared_radius) / squared_radius);
      spare_ = x * scale;
      return y * scale;
    }
  }

 private:
  /// Uniform in [-1, 1), from 53 bits.
  static double draw_coordinate(std::mt19937& random) {
    const uint64_t high = random() >> 5, low = random() >> 6;
    return static_cast<double>(high << 26 | low) * 0x1p-52 - 1;
  }

  std::optional<double> spare_;
};

}  // namespace

bool has_extension(const fs::path& path, std::string_view lower_case) {
  return std::ranges::equal(path.extension().string(), lower_case, {},
                            [](unsigned char c) { return std::tolower(c); });
}

const Type& find_type(std::string_view name) {
  static const std::vector<Type> types{
      make_type<uint8_t>("bool", "b1"),      make_type<int8_t>("int8", "i1"),
      make_type<uint8_t>("uint8", "u1"),     make_type<int16_t>("int16", "i2"),
      make_type<uint16_t>("uint16", "u2"),   make_type<int32_t>("int32", "i4"),
      make_type<uint32_t>("uint32", "u4"),   make_type<int64_t>("int64", "i8"),
      make_type<uint64_t>("uint64", "u8"),   make_type<__half, float>("half", "f2", 1e-2),
      make_type<float>("float", "f4", 1e-4), make_type<double>("double", "f8", 1e-10)};
  static const std::map<std::string_view, std::string_view> aliases{
      {"int", "int32"},   {"unsigned", "uint32"}, {"long", "int64"},    {"size_t", "uint64"},
      {"short", "int16"}, {"char", "int8"},       {"float32", "float"}, {"float64", "double"}};
  const auto found = std::ranges::find(types, aliases.contains(name) ? aliases.at(name) : name, &Type::name);
  if (found == types.end())
    fail("the type {} is not supported: use bool, int8 to uint64, half, float or double", name);
  return *found;
}

size_t Argument::get_element_count(const Scope& scope) const {
  if (!is_array) return 1;
  if (length.empty()) return 0;
  const int64_t count = Expression(length, scope.names, "its length").to_integer(scope.values);
  if (count < 1 || static_cast<uint64_t>(count) > kMaxBytes / type->bytes / vector_width)
    fail("its length, {}, must be at least 1 and at most 64 GiB", count);
  return count;
}

void Argument::validate(const Scope& scope) const {
  for (const std::optional<Fill>& source : {std::optional(fill), expected}) {
    if (source && (source->kind == Fill::Kind::file || length.empty())) make(*source, scope);
  }
  try {
    get_element_count(scope);
  } catch (const Error& error) {
    fail("the argument {}: {}", name, error.what());
  }
}

std::string Argument::make(const Fill& source, const Scope& scope) const try {
  const bool is_file = source.kind == Fill::Kind::file;
  if (is_array && length.empty() && !is_file) fail("an array that is not read from a file needs a length");
  const size_t count = get_element_count(scope);
  const size_t size = count * vector_width * type->bytes;
  if (is_file) {
    std::string bytes = read_array(source.text, *type);
    if (bytes.empty() || bytes.size() % type->bytes != 0 || (size != 0 && bytes.size() != size))
      fail("{} has {} bytes of data, which does not match the length", source.text, bytes.size());
    return bytes;
  }
  Scope indexed = scope;
  indexed.add("i", {});
  const Expression expression(source.text, indexed.names, "its value");
  long double value = expression.evaluate(indexed.values).to_number();
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random = source.seed ? std::mt19937(*source.seed) : std::mt19937(seed);
  NormalDistribution normal;
  std::string bytes(size, '\0');
  for (size_t i = 0; i < count * vector_width; ++i) {
    if (expression.get_required_name_count() == indexed.names.size()) {
      indexed.values.back() = {static_cast<int64_t>(i)};
      value = expression.evaluate(indexed.values).to_number();
    }
    if (source.kind == Fill::Kind::normal) value = normal(random);
    type->store(&bytes[i * type->bytes], source.kind == Fill::Kind::random
                                             ? value * static_cast<double>(random() >> 8) * 0x1p-24
                                             : value);
  }
  return bytes;
} catch (const Error& error) {
  fail("the argument {}: {}", name, error.what());
} catch (const std::bad_alloc&) {
  fail("the argument {}: not enough host memory for the length {}", name, length);
}

std::string Argument::difference(std::string_view actual, std::string_view reference) const {
  // Cancellation leaves errors proportional to the terms of a sum, so the tolerance
  // also uses the median magnitude.
  std::vector<long double> magnitudes;
  const size_t count = reference.size() / type->bytes;
  for (size_t i = 0; i < count; i += count / 1021 | 1) {
    if (const long double size = std::abs(type->load(&reference[i * type->bytes])); std::isfinite(size))
      magnitudes.push_back(size);
  }
  std::ranges::sort(magnitudes);
  const long double median_magnitude =
      magnitudes.empty() || type->tolerance == 0 ? 0 : magnitudes[magnitudes.size() / 2];
  const double relative = relative_tolerance.value_or(type->tolerance);
  for (size_t i = 0; i < count; ++i) {
    const long double a = type->load(&actual[i * type->bytes]), b = type->load(&reference[i * type->bytes]);
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    if (std::isfinite(b) &&
        std::abs(a - b) <= absolute_tolerance + relative * std::max(std::abs(b), median_magnitude))
      continue;
    return format_text("{}[{}] is {:.9g} and not {:.9g}", name, i, static_cast<double>(a),
                       static_cast<double>(b));
  }
  return "";
}

}  // namespace gridfit::sweep
