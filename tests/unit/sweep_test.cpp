#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <utility>

#include "harness/compile.hpp"
#include "sweep/search/recording.hpp"
#include "sweep/search/result_cache.hpp"
#include "sweep/summary.hpp"
#include "sweep/worker/kernel_compiler.hpp"

namespace gridfit::test {
namespace {

using namespace sweep;

std::string evaluate_to_string(const std::string& text) { return evaluate(text, {}, "field").to_string(); }

TEST(Sweep, ExpressionsFollowPython) {
  const std::map<std::string, std::string> cases{
      {"-7 // 2", "-4"},
      {"-7 % 3", "2"},
      {"-2 ** 2", "-4"},
      {"2 ** 3 ** 2", "512"},
      {"4 / 2", "2.0"},
      {"1 < 3 < 2", "0"},
      {"0 or 5", "5"},
      {"1 << 2 + 1", "8"},
      {"not 2 in [1, 2]", "0"},
      {"1 if 3 not in (1, 2) else 1 / 0", "1"},
      {"sum([2**i for i in range(0, 6) if i != 1] + [100])", "161"},
      {"max(i for i in range(9, 0, -2))", "9"},
      {"floor(-2.5) + math.ceil(2.1) + np.prod([2, 3])", "6"},
      {"[round(2.5), round(3.5), round(2.675, 2), round(1250, -2)]", "(2, 4, 2.67, 1200)"},
      {"[pow(2, 10), pow(2, -1), math.sqrt(9), log2(8), math.gcd(12, 18)]", "(1024, 0.5, 3.0, 3.0, 6)"},
      {"[all(i < 3 for i in range(4)), all([]), any([0, 2]), any([])]", "(0, 1, 1, 0)"},
      {"['a', 'b'][-1]", "b"}};
  for (const auto& [text, value] : cases) EXPECT_EQ(evaluate_to_string(text), value) << text;
}

TEST(Sweep, BadExpressionsNameTheFieldAndTheCause) {
  const std::map<std::string, std::string> cases{{"open('x')", "not one of the functions"},
                                                 {"n + 1", "n is not defined"},
                                                 {"2 ** 99", "64 bits"},
                                                 {"1 % 0", "zero"},
                                                 {"math.sqrt(-1)", "undefined"},
                                                 {"pow(2)", "takes 2 arguments"},
                                                 {"range(10 ** 12)", "limit"},
                                                 {std::string(9999, '('), "nested"}};
  for (const auto& test_case : cases) {
    const std::string message = get_error_message([&] { evaluate_to_string(test_case.first); });
    EXPECT_TRUE(message.starts_with("field") && contains(message, test_case.second)) << message;
  }
}

/// Python's precedence levels, from lowest to highest.
enum class Precedence {
  conditional,
  logical_or,
  logical_and,
  logical_not,
  comparison,
  bit_or,
  bit_xor,
  bit_and,
  shift,
  sum,
  product,
  unary,
  power,
  atom
};

/// An expression with its value, computed without the parser. The value is empty after a division by zero.
struct ReferenceExpression {
  std::string text;
  Precedence precedence;
  std::optional<int64_t> value;

  /// Adds parentheses only where Python needs them, so that the text exercises precedence and associativity.
  std::string format_operand(Precedence minimum) const {
    return precedence < minimum ? "(" + text + ")" : text;
  }
};

ReferenceExpression combine_expressions(const ReferenceExpression& left, const ReferenceExpression& right,
                                        std::mt19937& random) {
  using enum Precedence;
  const int64_t a = left.value.value_or(0), b = right.value.value_or(0);
  const auto quotient =
      b == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
  const std::vector<ReferenceExpression> operators{{"+", sum, a + b},
                                                   {"-", sum, a - b},
                                                   {"*", product, a * b},
                                                   {"//", product, quotient},
                                                   {"%", product, a - b * quotient},
                                                   {"&", bit_and, a & b},
                                                   {"|", bit_or, a | b},
                                                   {"^", bit_xor, a ^ b},
                                                   {"<", comparison, a < b},
                                                   {"<=", comparison, a <= b},
                                                   {">", comparison, a > b},
                                                   {">=", comparison, a >= b},
                                                   {"==", comparison, a == b},
                                                   {"!=", comparison, a != b},
                                                   {"and", logical_and, a != 0 ? b : a},
                                                   {"or", logical_or, a != 0 ? a : b}};
  auto [symbol, precedence, value] = operators[random() % operators.size()];
  const bool skips_right = (symbol == "and" && a == 0) || (symbol == "or" && a != 0);
  const bool divides_by_zero = (symbol == "//" || symbol == "%") && b == 0;
  if (!left.value || (!right.value && !skips_right) || divides_by_zero) value.reset();
  const auto higher = static_cast<Precedence>(std::to_underlying(precedence) + 1);
  // Comparisons chain instead of associating to the left.
  return {format_text("{} {} {}", left.format_operand(precedence == comparison ? higher : precedence), symbol,
                      right.format_operand(higher)),
          precedence, value};
}

/// With `depth` up to 4, magnitudes stay within 9^16, which a double holds exactly.
ReferenceExpression generate_expression(int depth, std::mt19937& random) {
  using enum Precedence;
  const auto literal = static_cast<int64_t>(random() % 10);
  if (depth == 0) return {std::to_string(literal), atom, literal};
  const ReferenceExpression a = generate_expression(depth - 1, random);
  const ReferenceExpression b = generate_expression(depth - 1, random);
  switch (random() % 16) {
    case 0: return {"-" + a.format_operand(unary), unary, a.value.transform(std::negate())};
    case 1:
      return {"not " + a.format_operand(logical_not), logical_not, a.value.transform(std::logical_not())};
    case 2:
      return {a.format_operand(atom) + " ** 2", power, a.value.transform([](int64_t x) { return x * x; })};
    case 3:
      return {a.format_operand(shift) + " << 1", shift, a.value.transform([](int64_t x) { return 2 * x; })};
    case 4:
      return {format_text("max({}, {})", a.text, b.text), atom,
              a.value && b.value ? std::max(a.value, b.value) : std::nullopt};
    case 5:
      return {format_text("{} if {} else {}", literal, a.format_operand(logical_or), b.text), conditional,
              a.value.and_then([&](int64_t x) { return x != 0 ? literal : b.value; })};
    default: return combine_expressions(a, b, random);
  }
}

TEST(Sweep, RandomExpressionsMatchAReferenceEvaluation) {
  std::mt19937 random(1);
  int value_count = 0, error_count = 0;
  for (int round = 0; round < 5000; ++round) {
    const ReferenceExpression expected = generate_expression(1 + round % 4, random);
    if (expected.value) {
      ASSERT_EQ(evaluate_to_string(expected.text), std::to_string(*expected.value)) << expected.text;
      ++value_count;
    } else {
      ASSERT_TRUE(contains(get_error_message([&] { evaluate_to_string(expected.text); }), "division by zero"))
          << expected.text;
      ++error_count;
    }
  }
  EXPECT_GT(value_count, 4000);
  EXPECT_GT(error_count, 50);
}

TEST(Sweep, RandomTokensEvaluateOrThrowALabelledError) {
  const std::vector<std::string> tokens{
      "1",  "0", "2.5", "99",         "(", ")",    "[",      "]",     ",",    "-",    "**",     "//", "%",
      "<<", "<", "+",   " for i in ", "i", " if ", " else ", " not ", " in ", "max(", "range(", "'",  "."};
  std::mt19937 random(1);
  int evaluated = 0;
  for (int round = 0; round < 20000; ++round) {
    std::string text;
    for (size_t length = random() % 8; length > 0; --length) text += tokens[random() % tokens.size()];
    const std::string message = get_error_message([&] { evaluate_to_string(text); });
    ASSERT_TRUE(message.empty() || message.starts_with("field \"")) << text << ": " << message;
    evaluated += message.empty() ? 1 : 0;
  }
  EXPECT_GT(evaluated, 500);
}

TEST(Sweep, SearchFindsTheOptimumAndT4RoundTrips) {
  const List values = evaluate("range(1, 21)", {}, "").get_list();
  Recording recording{{{{"a", values}, {"b", values}, {"c", values}}, {"a < b"}, {}}, {}};
  ASSERT_EQ(recording.space.size(), 190 * 20);
  for (size_t i = 0; i < recording.space.size(); ++i) {
    const auto at = recording.space[i];
    recording.outcomes.push_back(
        {at[2] == 3 ? "compile" : "correct", "", 9 + std::hypot(at[0] - 4, at[1] - 12, at[2] - 6)});
  }
  const Result result = recording.replay({100});
  EXPECT_EQ(result.outcomes.size(), 100);
  EXPECT_EQ(recording.space.format_flags(result.best.value()), "-Da=5 -Db=13 -Dc=7");
  const TemporaryDirectory directory;
  write_file(directory / "t4.json", to_t4(recording.space, result));
  const Recording reloaded = Recording::read(directory / "t4.json");
  EXPECT_EQ(reloaded.space.format_flags(reloaded.replay({}).best.value()), "-Da=5 -Db=13 -Dc=7");
}

TEST(Sweep, AnInterruptedCacheIsReplayed) {
  const TemporaryDirectory directory;
  write_file(directory / "a cache.json",
             "\xEF\xBB\xBF"
             R"({"tune_params_keys": ["a"], "cache": {"1": {"a": 1, "time": 2.5},
    "2": {"a": 2, "time": "RuntimeFailedConfig"}, "3": {"a": 3, "time": 0.1, "__error__": "Invalid"},)"
             "\r\n");
  const Json json = Json::parse(
      run_command({{get_gridfit_path(), "sweep", "--replay", directory / "a cache.json", "--json", "-"}})
          .out);
  EXPECT_EQ(json.at("evaluations"), 3);
  EXPECT_EQ(json.at("best").at("time_ms"), 2.5);
}

TEST(Sweep, NonFiniteTimesCountAsFailures) {
  const TemporaryDirectory directory;
  write_file(directory / "cache.json",
             R"({"tune_params_keys": ["a"], "cache": {"1": {"a": "\"NaN", "time": 2.5, "power": NaN},
    "2": {"a": "x", "time": Infinity}, "3": {"a": "y", "time": NaN}, "4": {"a": "z", "time": -Infinity}}})");
  write_file(directory / "t4.json", R"({"results": [
    {"configuration": {"a": "\"NaN"}, "invalidity": "correct", "times": {"runtimes": [2, 3]}},
    {"configuration": {"a": "x"}, "invalidity": "correct", "times": {"runtimes": [1, NaN]}}]})");
  for (const char* file : {"cache.json", "t4.json"}) {
    const Recording recording = Recording::read(directory / file);
    const size_t best = recording.replay({}).best.value();
    EXPECT_EQ(recording.space.get_value(best, 0).to_string(), "\"NaN") << file;
    EXPECT_EQ(recording.outcomes[best].microseconds, 2500) << file;
  }
}

TEST(Sweep, T1FileDefinesTheLaunchAndBothCompilersInstantiateTheTemplate) {
  const TemporaryDirectory directory;
  write_file(directory / "t1.json",
             R"({"ConfigurationSpace": {"TuningParameters": [{"Name": "depth", "Values": "[4]"}]},
    "KernelSpecification": {"Language": "CUDA", "KernelName": "k<depth>", "KernelFile": "k.cu", "ProblemSize": [1025],
    "LocalSize": {"X": "64"}, "GlobalSize": {"X": "1"}, "GridDivX": ["64", "depth"]}})");
  const Specification specification = specify(directory / "t1.json", {});
  const Space space(specification.parameters, {}, {});
  const Shape shape = LaunchCalculator(specification, space)[0].shape;
  EXPECT_EQ(format_launch_config(shape), "<<<5, 64>>>");
  const Source source = configure_source(
      specification, "template <int N> __global__ void k(int* x) { *x = N; }", space, 0, shape);
  for (const auto compiler : {compile_with_nvrtc, compile_with_nvcc})
    EXPECT_EQ(compiler(source, 90).symbol, "_Z1kILi4EEvPi");

  const auto format_launch_with = [&](const Flags& flags) {
    return format_launch_config(LaunchCalculator(specify(directory / "t1.json", flags), space)[0].shape);
  };
  EXPECT_EQ(format_launch_with({.size = "2049"}), "<<<9, 64>>>");
  EXPECT_EQ(format_launch_with({.divisors = {"max(depth, 8),2"}}), "<<<65, 64>>>");
}

TEST(Sweep, NumPyFilesAreValidated) {
  const TemporaryDirectory directory;
  const std::string data("\1\0\2\0\3\0\4\0\5\0\6\0", 12);
  const auto read_npy = [&](const std::string& fields) {
    const std::string header = "{" + fields + ", }\n";
    write_file(directory / "x.npy", format_text("\x93NUMPY\1{0}{1}{0}{2}{3}", '\0',
                                                static_cast<char>(header.size()), header, data));
    return Argument{"x", &find_type("short"), true}.make({Fill::Kind::file, directory / "x.npy"}, {});
  };
  EXPECT_EQ(read_npy("'descr': '<i2', 'fortran_order': False, 'shape': (2, 3)"), data);
  EXPECT_EQ(read_npy("'descr': '<i2', 'fortran_order': False, 'shape': (6,)"), data);
  const std::map<std::string, std::string> invalid_headers{
      {"'descr': '>i2', 'fortran_order': False, 'shape': (6,)", "little-endian int16"},
      {"'descr': '<f2', 'fortran_order': False, 'shape': (6,)", "little-endian int16"},
      {"'descr': '<i2', 'fortran_order': True, 'shape': (2, 3)", "Fortran order"},
      {"'descr': '<i2', 'fortran_order': False, 'shape': (7,)", "its shape"}};
  for (const auto& test_case : invalid_headers)
    EXPECT_TRUE(contains(get_error_message([&] { read_npy(test_case.first); }), test_case.second))
        << test_case.first;
}

TEST(Sweep, ResultCacheSkipsCorruptLines) {
  const TemporaryDirectory directory;
  ResultCache(directory.path(), "j").add("first", {"correct", "", 2.5, true});
  std::ofstream(directory / "sweeps/j.jsonl", std::ios::app) << "\n{\"key\": \"bare\"}\n7\n{\"key\": \"cut";
  ResultCache(directory.path(), "j").add("second", {"runtime", "fault"});
  const ResultCache cache(directory.path(), "j");
  ASSERT_TRUE(cache.find("first") != nullptr && cache.find("second") != nullptr);
  EXPECT_EQ(cache.find("first")->microseconds, 2.5);
  EXPECT_EQ(cache.find("second")->reason, "fault");
  EXPECT_EQ(cache.find("bare"), nullptr);
}

TEST(Sweep, ToleranceDependsOnTheType) {
  const auto is_within_tolerance = [](const char* type, const char* actual) {
    const Argument argument{"x", &find_type(type), true, "9"};
    return argument
        .difference(argument.make({Fill::Kind::expression, actual}, {}),
                    argument.make({Fill::Kind::expression, "100000"}, {}))
        .empty();
  };
  EXPECT_TRUE(is_within_tolerance("float", "100001"));
  EXPECT_FALSE(is_within_tolerance("float", "100000 + 100 * (i == 8)"));
  EXPECT_FALSE(is_within_tolerance("double", "100001"));
  EXPECT_FALSE(is_within_tolerance("int", "100001"));
}

}  // namespace
}  // namespace gridfit::test
