// The semantics of instructions that several threads execute together: barriers and warp operations.
#pragma once

#include <map>

#include "harness/semantics.hpp"

namespace gridfit::test {

bool is_collective(const compiler::Instruction& instruction);
bool is_block_barrier(const compiler::Instruction& instruction);

/// The inputs of each thread that takes part, by lane for a warp operation and by rank for a barrier.
using Participants = std::map<unsigned, Words>;

/// The results for the participant `own`.
Words evaluate_collective(const compiler::Instruction& instruction, const Participants& participants,
                          unsigned own);

}  // namespace gridfit::test
