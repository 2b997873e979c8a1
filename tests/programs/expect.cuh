#pragma once

#include <atomic>
#include <cstdio>
#include <gridfit/plan.hpp>

inline std::atomic<int> failure_count = 0;
#define EXPECT(...) (failure_count += (__VA_ARGS__) ? 0 : printf("line %d: %s\n", __LINE__, #__VA_ARGS__) > 0)

/// Whether `action` throws an invalid_launch_error that contains `expected_message`.
template <class Action>
bool is_rejected(const char* expected_message, Action action) {
  try {
    action();
  } catch (const gridfit::invalid_launch_error& error) {
    return strstr(error.what(), expected_message) != nullptr || printf("%s\n", error.what()) < 0;
  }
  return false;
}
