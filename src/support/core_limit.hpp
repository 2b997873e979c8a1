#pragma once

#include "support/files.hpp"

namespace gridfit {

/// The whole cores that the tightest CPU quota of this process's control groups pays for, and at least 1.
/// UINT_MAX if there is no quota. `root` holds proc/ and sys/.
unsigned get_core_quota(const fs::path& root = "/");

/// How many threads can be busy at once, by the calling thread's affinity and the quota.
unsigned get_core_limit();

}  // namespace gridfit
