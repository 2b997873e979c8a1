// gridfit::launch and gridfit::plan_for. Requires C++17; link gridfit::gridfit. See docs/launch.md.
//
// for_each, map and dispatch are in <gridfit/loops.cuh>, which takes longer to compile.
#pragma once

#include <gridfit/launch.hpp>
