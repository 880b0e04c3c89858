#include "comm/cuda/moe_variants.hpp"

#include <cstring>
#include <limits>
#include <numeric>

#include "base/dtype.hpp"
#include "base/minifloat.hpp"
#include "base/random.hpp"
#include "base/units.hpp"
#include "comm/api/node_relay.hpp"
#include "comm/cuda/moe_memory.hpp"

namespace moebench {
namespace {

using cuda::MoeVariant;

struct MoeFeature {
  const char* name;
  bool MoeVariant::* flag;
};

/// Bulk copies come first, since they change what merging costs.
constexpr std::array<MoeFeature, 5> moe_features{{{"bulk_dispatch", &MoeVariant::bulk_dispatch},
                                                  {"bulk_combine", &MoeVariant::bulk_combine},
                                                  {"merged", &MoeVariant::merged},
                                                  {"fused", &MoeVariant::fused},
                                                  {"realigned", &MoeVariant::realigned}}};

/// A larger batch only keeps the links busy for longer, and so would give the same choice.
std::size_t most_timed_tokens(const MoeShape& shape) {
  return ceil_div(16 * mib, shape.value_row_bytes());
}

std::size_t usual_carried(const MpiRanks& all, const MoeRoom& room) {
  return room.tokens + NodeRelay::usual_relayed(all, room, all.rank());
}

std::size_t timed_tokens(const MpiRanks& all, const MoeRoom& room) {
  return std::min(usual_carried(all, room), most_timed_tokens(room.shape));
}

/// Whole numbers below 8, whose sums are exact however they are grouped.
std::vector<std::byte> small_numbers(Random& random, Dtype dtype, std::size_t bytes) {
  std::vector<std::byte> numbers(bytes);
  for (std::size_t at = 0; at < bytes; at += size_of(dtype)) {
    const auto put = [&](auto value) { std::memcpy(&numbers[at], &value, sizeof value); };
    const std::uint32_t number = random.below(8);
    const auto real = static_cast<float>(number);
    if (size_of(dtype) == 2) {
      put(dtype == Dtype::bf16 ? to_bf16(real) : to_fp16(real));
    } else {
      dtype == Dtype::fp32 ? put(real) : put(number);
    }
  }
  return numbers;
}

/// Round trips of made-up tokens with an even routing. Rows that do not fit are left out.
class TrialBatch {
 public:
  TrialBatch(const Route& route, const cuda::Moe& call, std::size_t tokens, int blocks)
      : device_(comm::CudaDevice::of(route)),
        ranks_(route.ranks()),
        call_(call),
        blocks_(blocks),
        random_(ranks_.rank()),
        ids_(device_, tokens * call.sizes.shape.topk),
        weights_(device_, ids_.host().size()),
        rows_(device_.allocate(tokens * call.sizes.shape.value_row_bytes())) {
    for (std::int32_t& id : ids_.host())
      id = static_cast<std::int32_t>(random_.below(call.sizes.shape.experts));
    for (float& weight : weights_.host()) weight = static_cast<float>(1 + random_.below(2));
    ids_.push(ids_.host().size(), stream_.get());
    weights_.push(ids_.host().size(), stream_.get());
    device_.wait(stream_.get());
    call_.own = {tokens, ids_.device(), weights_.device(), rows_.get(), rows_.get()};
    call_.refusal = failure() + 1;
  }

  /// Of a round trip, on the slowest rank.
  double seconds(const MoeVariant& variant, int trips) {
    call_.variant = variant;
    double least = std::numeric_limits<double>::infinity();
    // The first sample also loads the kernels, and brings the ranks into step.
    for (int sample = 0; sample < 2; ++sample) {
      const auto start = timestamp();
      for (int trip = 0; trip < trips; ++trip) {
        check_cuda(dispatch(), "the dispatch kernel");
        check_cuda(combine(), "the combine kernel");
      }
      const auto end = timestamp();
      device_.wait(stream_.get());
      float milliseconds = 0;
      check_cuda(cudaEventElapsedTime(&milliseconds, start.get(), end.get()),
                 "cudaEventElapsedTime");
      least = std::min(least, 1e-3 * milliseconds / trips);
    }
    ranks_.max({&least, 1});
    return least;
  }

  /// All that a round trip on cleared `memory` gives, or nothing if a kernel failed or gave up.
  std::optional<std::vector<std::byte>> results(const MoeVariant& variant,
                                                const MoeMemory& memory) {
    const MoeShape& shape = call_.sizes.shape;
    const Dispatched held = memory.buffers();
    const std::size_t capacity = call_.holders.at(call_.team.rank).capacity;
    const std::size_t token_bytes = call_.own.count * shape.value_row_bytes();
    const std::size_t count_bytes = memory.expert_counts().host().size_bytes();
    call_.variant = variant;
    // A kernel that gives up here must not end the run, and so must do it before the host does.
    const cuda::Timeout usual = call_.team.timeout;
    call_.team.timeout = {usual.nanoseconds / 2, failure()};
    *failure() = {};

    Random random = random_;
    std::vector<std::byte> results;
    const auto put = [&](std::byte* to, std::size_t bytes) {
      const std::vector<std::byte> numbers = small_numbers(random, shape.value_dtype(), bytes);
      device_.copy(to, numbers.data(), bytes, stream_.get());
      device_.wait(stream_.get());
    };
    const auto take = [&](const void* from, std::size_t bytes) {
      device_.wait(stream_.get());
      results.resize(results.size() + bytes);
      device_.copy(results.data() + results.size() - bytes, from, bytes, stream_.get());
      device_.wait(stream_.get());
    };
    ranks_.barrier();
    device_.clear(memory.mine().data(), memory.mine().size());
    device_.clear(reinterpret_cast<std::byte*>(call_.expert_counts), count_bytes);
    put(rows_.get(), token_bytes);
    ranks_.barrier();
    bool launched = dispatch() == cudaSuccess;
    take(held.rows, capacity * shape.dispatch_row_bytes());
    take(held.origins, capacity * sizeof(RowOrigin));
    take(held.expert_counts, count_bytes);
    put(held.outputs, capacity * shape.value_row_bytes());
    launched = combine() == cudaSuccess && launched;
    take(rows_.get(), token_bytes);
    call_.team.timeout = usual;
    if (!launched || failure()->failure != cuda::Failure::none) return {};
    return results;
  }

 private:
  cuda::FailureWord* failure() const { return reinterpret_cast<cuda::FailureWord*>(words_.get()); }
  cudaError_t dispatch() const {
    const cudaError_t status = cuda::moe_layout(stream_.get(), call_, blocks_);
    return status != cudaSuccess ? status : cuda::moe_dispatch(stream_.get(), call_, blocks_);
  }
  cudaError_t combine() const { return cuda::moe_combine(stream_.get(), call_, blocks_); }

  std::shared_ptr<CUevent_st> timestamp() const {
    cudaEvent_t handle = nullptr;
    check_cuda(cudaEventCreate(&handle), "cudaEventCreate");
    std::shared_ptr<CUevent_st> event(handle, cudaEventDestroy);
    check_cuda(cudaEventRecord(handle, stream_.get()), "cudaEventRecord");
    return event;
  }

  comm::CudaDevice& device_;
  MpiRanks& ranks_;
  cuda::Moe call_;
  int blocks_;
  Random random_;
  comm::OwnedStream stream_ = comm::make_stream();
  /// The trial's own failure and refusal.
  Buffer words_ = allocate_pinned(2 * sizeof(cuda::FailureWord));
  comm::Mirror<std::int32_t> ids_;
  comm::Mirror<float> weights_;
  /// The tokens, which their sums replace.
  Buffer rows_;
};

/// A few tokens on memory of their own, and what the plain kernels make of them.
class SmallCase {
 public:
  SmallCase(const Route& route, const MpiRanks& node, Dtype dtype, std::size_t row_bytes,
            std::size_t tokens)
      : route_(route),
        dtype_(dtype),
        memory_(memory_for(route, node, dtype, row_bytes, tokens)),
        batch_(route, memory_.call(), tokens, std::min(route.device().workers(), 2)),
        expected_(batch_.results({}, memory_)) {}

  /// Adds to `sound` those of `features` that give the same. They are tried all at once, and singly
  /// only if that fails.
  void add_sound(std::span<const MoeFeature> features, MoeVariant& sound) {
    MoeVariant all = sound;
    for (const MoeFeature& feature : features) all.*feature.flag = true;
    const bool passed = fault_of(all) == nullptr;
    for (const auto& [name, flag] : features) {
      sound.*flag = true;
      const char* fault = passed ? nullptr : fault_of(sound);
      if (fault == nullptr) continue;
      sound.*flag = false;
      route_.device().record_fallback(
          fmt::format("moe.{}", name),
          fmt::format("{} in its start-up check of {} rows", fault, name_of(dtype_)));
    }
  }

  double plain_seconds() { return batch_.seconds({}, 1); }

 private:
  static MoeMemory memory_for(const Route& route, const MpiRanks& node, Dtype dtype,
                              std::size_t row_bytes, std::size_t tokens) {
    MoeShape shape{.experts = 3 * static_cast<std::size_t>(node.size()), .topk = 3, .dtype = dtype};
    shape.hidden = row_bytes / size_of(shape.value_dtype());
    std::vector<int> members(node.size());
    std::iota(members.begin(), members.end(), 0);
    return {comm::CudaDevice::of(route),
            node,
            {shape, node.size(), tokens, true},
            members,
            std::vector(members.size(), tokens * (shape.topk + 1))};
  }

  const char* fault_of(const MoeVariant& variant) {
    const auto found = batch_.results(variant, memory_);
    if (!route_.ranks().agree(found && expected_)) return "a kernel did not finish";
    return route_.ranks().agree(found == expected_) ? nullptr : "wrong results";
  }

  const Route& route_;
  Dtype dtype_;
  MoeMemory memory_;
  TrialBatch batch_;
  std::optional<std::vector<std::byte>> expected_;
};

/// Of values whose dispatched rows are an odd number of words, and so start at every offset in a
/// vector.
std::size_t odd_row_bytes(Dtype dtype) {
  if (is_fp4(dtype)) return 3104;
  return is_block_format(dtype) ? 3088 : 3076;
}

MoeCheck run_moe_check(const Route& route, const MpiRanks& node, Dtype dtype) {
  const std::span features(moe_features);
  MoeCheck check;
  // A row is a piece and a half, and on two blocks every warp uses a slot for the second time.
  SmallCase aligned(route, node, dtype, 3072, 40);
  aligned.add_sound(features.subspan<2, 2>(), check.sound);
  if (route.ranks().agree(cuda::moe_has_bulk_copies()))
    aligned.add_sound(features.first<2>(), check.sound);
  // A GPU of one's own needs about a twentieth of this.
  constexpr double slow_seconds = 2e-3;
  check.can_time = aligned.plain_seconds() < slow_seconds;
  SmallCase(route, node, dtype, odd_row_bytes(dtype), 4).add_sound(features.last<1>(), check.sound);
  return check;
}

}  // namespace

MoeCheck check_moe_variants(const Route& route, const MpiRanks& node, Dtype dtype) {
  MpiRanks& all = route.ranks();
  auto& checks = comm::CudaDevice::of(route).moe_checks;
  const std::pair key{dtype, node.size()};
  if (!all.agree(checks.contains(key))) return checks[key] = run_moe_check(route, node, dtype);
  // The ranks may have checked in different subsets.
  MoeCheck check = checks[key];
  for (const MoeFeature& feature : moe_features)
    check.sound.*feature.flag = all.agree(check.sound.*feature.flag);
  check.can_time = all.agree(check.can_time);
  return check;
}

MoeVariant fastest_moe_variant(const MoeVariant& offered,
                               const std::function<double(const MoeVariant&)>& seconds) {
  // A smaller gain is noise, by which the choice should not change from run to run.
  constexpr double least_gain = 0.02;
  MoeVariant best;
  double least = seconds(best);
  for (const MoeFeature& feature : moe_features) {
    if (!(offered.*feature.flag)) continue;
    MoeVariant candidate = best;
    candidate.*feature.flag = true;
    const double time = seconds(candidate);
    if (time >= least * (1 - least_gain)) continue;
    best = candidate;
    least = time;
  }
  return best;
}

MoeVariant choose_moe_variant(const Route& route, const MoeCheck& check, const cuda::Moe& call,
                              const MoeRoom& room) {
  MpiRanks& all = route.ranks();
  const MoeShape& shape = call.sizes.shape;
  const std::size_t most = std::ranges::max(all.all_gather(usual_carried(all, room)));
  MoeVariant variant = check.sound;
  variant.merged = !all.agree(!call.sizes.may_merge) && variant.merged;
  variant.bulk_dispatch = variant.bulk_dispatch && shape.dispatch_row_bytes() % 16 == 0;
  variant.bulk_combine = variant.bulk_combine && shape.value_row_bytes() % 16 == 0;
  variant.realigned =
      variant.realigned && (shape.dispatch_row_bytes() | shape.value_row_bytes()) % 16 != 0;
  // Fusing saves a launch but slows the layout, which a part of the batch would understate.
  variant.fused = variant.fused && most <= most_timed_tokens(shape);
  if (check.can_time) {
    TrialBatch batch(route, call, timed_tokens(all, room), route.device().workers());
    variant =
        fastest_moe_variant(variant, [&](const MoeVariant& one) { return batch.seconds(one, 4); });
  } else {
    // Speed means nothing here, so let small batches prove one path and larger ones the other.
    variant.merged = variant.merged && most * shape.topk * shape.value_row_bytes() > 4 * mib;
  }

  std::string text;
  for (const MoeFeature& feature : moe_features) {
    if (variant.*feature.flag) text += fmt::format("{}{}", text.empty() ? "" : ", ", feature.name);
  }
  route.device().record_choice(
      fmt::format("moe.{}.hidden{}.top{}of{}.tokens{}", name_of(shape.dtype), shape.hidden,
                  shape.topk, shape.experts, std::ranges::max(room.tokens_of)),
      (text.empty() ? "plain" : text) + (check.can_time ? "" : " (not timed)"));
  return variant;
}

MemoryNeed moe_timing_need(const MpiRanks& all, const MoeRoom& room) {
  const MoeShape& shape = room.shape;
  const std::size_t count = timed_tokens(all, room);
  const std::size_t routing = count * shape.topk * (sizeof(std::int32_t) + sizeof(float));
  return {.private_bytes = static_cast<double>(routing),
          .gpu_bytes = static_cast<double>(routing + count * shape.value_row_bytes())};
}

}  // namespace moebench
