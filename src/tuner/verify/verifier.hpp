// Compares a variant's machine code with the original on generated data. The program's own data is not
// enough: a first launch often sees zeros or constants, on which a wrong address gives the right result.
#pragma once

#include "tuner/verify/anchor_selector.hpp"
#include "tuner/verify/test_memory.hpp"

namespace gridfit::tuner {

struct Verdict {
  /// If the variant passed: its preconditions, narrowed to the sizes that were tested.
  std::optional<Preconditions> verified;
  /// If it gave another result: for which launch. Empty if it only could not be tested.
  std::string mismatch;
};

/// Every method leaves the replay's memory as the program had it.
class Verifier {
 public:
  /// `launch` is the tuned launch, and `observed` also covers the launches before it.
  Verifier(Replay& replay, ProbeRunner& probe, const MemoryMap& map, const ProbeSummary& probe_summary,
           Observation launch, Observation observed, const TimeBudget& budget);

  /// Finds generated data that makes the tuned size a valid launch. If it returns false, no variant can be
  /// verified. `reverse_order` shows whether conflicting stores make a test's result depend on thread order.
  bool find_test_data(const std::optional<Launchable>& reverse_order);

  /// After `optional_deadline`, it tests only the tuned size and the sizes that it has prepared already.
  Verdict verify(const Launchable& variant, const Preconditions& preconditions, Deadline optional_deadline);

  /// Sets anchors that hold in every test so far.
  void apply_anchors(Preconditions& preconditions) const { anchors_.apply(preconditions); }
  size_t get_test_count() const;
  /// Whether a difference shows a fault. A double NaN's bits do not, as ptxas chooses them (docs/safety.md).
  bool is_mismatch(gpu::Difference difference) const;

 private:
  /// A test that the probe has shown to be in bounds, finite and free of races.
  struct ValidTest {
    std::vector<OffsetRange> extents;
    uint64_t executed_stores = 0;
    bool depends_on_order = false;  ///< it has conflicting stores or floating-point sums
  };

  /// Null if the test is not a valid launch.
  const ValidTest* validate(const TestCase& test, bool needs_anchors);
  std::optional<ValidTest> probe_test(const TestCase& test);
  /// Empty if the test cannot run now.
  std::optional<gpu::Difference> compare_with_original(const TestCase& test, const ValidTest& valid,
                                                       const Launchable& variant);
  std::vector<std::vector<TestCase>> plan_tests(const Preconditions& preconditions) const;

  Replay& replay_;
  ProbeRunner& probe_;
  const MemoryMap& map_;
  const ProbeSummary& probe_summary_;
  const Observation launch_, observed_;
  const TimeBudget& budget_;
  std::optional<Launchable> reverse_order_;
  AnchorSelector anchors_;
  TestMemory memory_;
  std::vector<TestCase> tuned_size_tests_;  ///< the first is the model for other sizes
  std::map<TestCase, std::optional<ValidTest>> probed_;
};

}  // namespace gridfit::tuner
