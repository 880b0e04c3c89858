#include "kernels/cpu/targets.hpp"

#include <hwy/targets.h>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench::cpu {
namespace {

void restrict_to(std::int64_t targets) {
  hwy::SetSupportedTargetsForTest(targets);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

}  // namespace

std::string simd_target() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

void use_simd_target(const std::string& name) {
  std::vector<std::string> names;
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    names.emplace_back(hwy::TargetName(target));
    if (lower(names.back()) == lower(name)) return restrict_to(target);
  }
  throw InputError("MOEBENCH_SIMD: this CPU has no '{}'; choose from {}", excerpt(name),
                   join(names, ", "));
}

void for_each_simd_target(const std::function<void()>& action) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    restrict_to(target);
    action();
  }
  restrict_to(0);
}

}  // namespace moebench::cpu
