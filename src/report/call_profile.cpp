#include "report/call_profile.hpp"

#include <algorithm>

namespace gridfit::report {

void TimeSplit::add(const TimeSplit& other) {
  total_us += other.total_us;
  kernel_us += other.kernel_us;
  launch_us += other.launch_us;
  copy_us += other.copy_us;
  allocation_us += other.allocation_us;
}

void CallTotal::add(const CallTotal& other) {
  call_count += other.call_count;
  byte_count += other.byte_count;
  total_us += other.total_us;
}

void CallProfile::add_copies(const CopyGroup& group) {
  const auto known = std::ranges::find_if(pageable_copies, [&](const CopyGroup& own) {
    return own.is_upload == group.is_upload && own.min_bytes == group.min_bytes;
  });
  known != pageable_copies.end() ? known->copies.add(group.copies) : pageable_copies.push_back(group);
}

void CallProfile::merge(const CallProfile& other) {
  process_count += other.process_count;
  core_count = std::min(core_count, other.core_count);
  time.add(other.time);
  batchable_launches.add(other.batchable_launches);
  for (const CopyGroup& group : other.pageable_copies) add_copies(group);
  reusable_allocations.add(other.reusable_allocations);
  for (const std::string& restriction : other.restrictions) {
    if (!std::ranges::contains(restrictions, restriction)) restrictions.push_back(restriction);
  }
}

}  // namespace gridfit::report
