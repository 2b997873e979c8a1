#include "sweep/worker/target_options.hpp"

#include "toolkit/nvcc.hpp"

namespace gridfit::sweep {

std::vector<std::string> replace_target_options(const std::vector<std::string>& options,
                                                unsigned architecture) {
  toolkit::CompileFlags flags;
  for (const std::string& option : options) {
    // A T1 file may give a target option and its value in one string. Other options keep their spaces.
    toolkit::CompileFlags split{{option}, {}};
    if (const size_t space = option.find(' '); space < option.find('=')) {
      split.arguments[0][space] = '=';
      toolkit::extract_targets(split);
    }
    flags.targets.insert(flags.targets.end(), split.targets.begin(), split.targets.end());
    if (!split.arguments.empty()) flags.arguments.push_back(option);
  }
  toolkit::extract_targets(flags);
  toolkit::Architecture target{architecture};
  for (const toolkit::Architecture& own : flags.targets) {
    if (!own.suffix.empty() && own.runs_on(architecture) && (target.suffix.empty() || own > target))
      target = own;
  }
  flags.arguments.push_back("-arch=" + target.name());
  return flags.arguments;
}

}  // namespace gridfit::sweep
