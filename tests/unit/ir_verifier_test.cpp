// The IR verifier and printer, on a small program that each test invalidates in one way.
#include <gtest/gtest.h>

#include "compiler/ir/build_arithmetic.hpp"
#include "compiler/ir/printer.hpp"
#include "compiler/ir/verifier.hpp"

namespace gridfit::test {
namespace {

class IrVerifier : public testing::Test {
 protected:
  using Node = compiler::Node;
  using ValueId = compiler::ValueId;

  /// if (condition) { loaded = *address; } merged = phi(loaded + 1, undefined); *address = merged;
  IrVerifier() {
    const compiler::MemoryAttributes global{compiler::AddressSpace::global};
    const Node load{.kind = Node::Kind::load,
                    .condition = always_,
                    .results = {loaded_},
                    .inputs = {address_},
                    .memory = global,
                    .bytes = 4};
    program_.nodes = {
        {.kind = Node::Kind::branch, .condition = condition_, .body = {load}, .phis = {{merged_, sum_}}},
        {.kind = Node::Kind::store,
         .condition = always_,
         .inputs = {address_, merged_},
         .memory = global,
         .bytes = 4}};
  }

  Node& get_branch() { return program_.nodes[0]; }
  Node& get_store() { return program_.nodes[1]; }

  /// The message of the InternalError, or "".
  std::string get_error() const {
    try {
      verify_program(program_, "a_pass");
      return "";
    } catch (const InternalError& error) {
      return error.what();
    }
  }

  void expect_error(const std::string& expected) const {
    EXPECT_TRUE(get_error().contains(expected)) << get_error();
  }

  compiler::Program program_;
  compiler::ValueTable& values_ = program_.values;
  ValueId always_ = values_.boolean(true);
  ValueId address_ = values_.intern_atom({.op = compiler::Op::input, .bits = 64, .text = "mov.u64 $0, data"});
  ValueId condition_ =
      values_.intern_atom({.op = compiler::Op::input, .bits = 1, .text = "mov.pred $0, flag"});
  ValueId loaded_ = values_.create_node_result(32);
  ValueId sum_ = add_constant(values_, loaded_, 1);
  ValueId merged_ = values_.create_phi_result({sum_});
};

TEST_F(IrVerifier, AcceptsAndPrintsAValidProgram) {
  EXPECT_EQ(get_error(), "");
  EXPECT_EQ(print_program(program_), R"(mov.pred v3, flag
branch if v3 {
  mov.u64 v2, data
  v4 = load.global 4 bytes [v2]
  add.s32 v6, v4, 1
} else {
}
v7 = phi v6, undefined
store.global 4 bytes [v2], v7
)");
}

TEST_F(IrVerifier, RejectsAUseOutsideTheDefiningRegion) {
  get_store().inputs[1] = sum_;
  EXPECT_EQ(
      get_error(),
      "invalid IR after a_pass: no definition of v4 dominates its use, in 'store.global 4 bytes [v2], v6'");
}

TEST_F(IrVerifier, RejectsAUseBeforeTheDefinition) {
  std::swap(get_branch(), get_store());
  expect_error("no definition of v7");
}

TEST_F(IrVerifier, RejectsAPhiOperandFromTheOtherArm) {
  get_branch().phis[0].second = sum_;
  expect_error("no definition of v4");
}

TEST_F(IrVerifier, RejectsASecondDefinition) {
  get_branch().otherwise = get_branch().body;
  expect_error("v4 is defined twice");
}

TEST_F(IrVerifier, RejectsACycleOfPureValues) {
  get_branch().body.clear();
  values_.replace(loaded_, sum_);
  expect_error("v6 depends on itself");
}

TEST_F(IrVerifier, RejectsOperandsOfTheWrongWidthOrCount) {
  get_store().bytes = 8;
  expect_error("1 words do not match 8 bytes");
  get_store().inputs[0] = merged_;
  expect_error("v7 has 32 bits instead of 64");
  get_store().condition = 999;
  expect_error("v999 is not in the value table");
}

TEST_F(IrVerifier, RejectsAStoreToReadOnlyMemory) {
  get_store().memory.is_read_only = true;
  expect_error("the memory is read-only");
}

TEST_F(IrVerifier, RejectsALoopPhiThatIsUsedAfterTheLoop) {
  const ValueId counter = values_.create_node_result(32);
  get_branch() = {.kind = Node::Kind::loop, .condition = condition_, .counter = counter};
  expect_error(format_text("the counter v{} has no phi", counter));
  get_branch().phis = {{counter, values_.constant(32, 0), add_constant(values_, counter, 1)}};
  get_branch().exits = {{merged_, counter}};
  EXPECT_EQ(get_error(), "");
  get_store().inputs[1] = counter;
  expect_error(format_text("no definition of v{}", counter));
}

}  // namespace
}  // namespace gridfit::test
