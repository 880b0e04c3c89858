#include "simulated_kernel.hpp"

#include <algorithm>

#include "base/blocks.hpp"
#include "base/cast.hpp"
#include "base/units.hpp"

namespace moebench::metal {
namespace {

constexpr std::size_t most_argument_bytes = 4 * kib;
constexpr std::size_t most_group_bytes = 32 * kib;
/// Follows threadgroup memory. It reads as NaN, and must stay so.
constexpr std::size_t fence_bytes = 64;
constexpr std::byte all_ones{0xff};

using Number = unsigned (*)(const sim::Position& at);

Number number_for(const std::string& attribute) {
  using At = const sim::Position&;
  if (attribute == "thread_position_in_grid")
    return [](At at) { return at.group * at.threads + at.thread; };
  if (attribute == "threadgroup_position_in_grid") return [](At at) { return at.group; };
  if (attribute == "threads_per_threadgroup") return [](At at) { return at.threads; };
  if (attribute == "thread_index_in_threadgroup") return [](At at) { return at.thread; };
  if (attribute == "simdgroups_per_threadgroup")
    return [](At at) { return static_cast<unsigned>(ceil_div(at.threads, sim::warp_width)); };
  if (attribute == "simdgroup_index_in_threadgroup")
    return [](At at) { return at.thread / sim::warp_width; };
  if (attribute == "thread_index_in_simdgroup")
    return [](At at) { return at.thread % sim::warp_width; };
  if (attribute == "buffer" || attribute == "threadgroup") return nullptr;
  throw RunError("the simulator does not know the attribute {}", attribute);
}

/// The running group's, filled with NaN by the first thread to ask.
std::span<std::byte> group_memory(std::size_t bytes) {
  const std::span memory(sim::group_memory(bytes + fence_bytes + 1), bytes + fence_bytes + 1);
  if (memory.back() != all_ones) std::fill(memory.begin(), memory.end(), all_ones);
  return memory;
}

}  // namespace

SimulatedKernel::SimulatedKernel(const std::string& name, const std::string& source,
                                 std::size_t simd_width)
    : name_(name), simd_width_(simd_width), attributes_(signature_of(name, source)) {
  constexpr std::string_view definition = "#define MOEBENCH_NONCE ";
  nonce_ = std::stoul(source.substr(source.find(definition) + definition.size()));
  const std::string suffix = nonce_ == 0 ? "" : fmt::format("_{}", nonce_);
  if (name.ends_with(suffix))
    function_ = compiled_kernel(name.substr(0, name.size() - suffix.size()));
  if (function_ == nullptr) throw RunError("the simulator has no kernel {}", name);
}

std::vector<Slot> SimulatedKernel::bind(const Dispatch& dispatch,
                                        std::span<std::byte> arguments) const {
  std::vector<Slot> slots;
  std::size_t bound = 0;
  for (const Attribute& attribute : attributes_) {
    Slot& slot = slots.emplace_back();
    if (attribute.name == "threadgroup" && (attribute.index != 0 || dispatch.grid.group_bytes == 0))
      throw RunError("{} has no threadgroup memory at {}", name_, attribute.index);
    if (attribute.name != "buffer") continue;
    if (attribute.index == 0) slot = {arguments.data(), arguments.size()};
    for (const Binding& binding : dispatch.bindings) {
      if (binding.index != attribute.index) continue;
      const std::span<std::byte> bytes = binding.buffer->bytes();
      if (binding.offset_bytes % 4 != 0 || binding.offset_bytes >= bytes.size())
        throw RunError("{} has a bad offset for buffer {}", name_, binding.index);
      slot = {bytes.data() + binding.offset_bytes, bytes.size() - binding.offset_bytes};
      ++bound;
    }
    if (slot.memory == nullptr) throw RunError("{} has no buffer at {}", name_, attribute.index);
  }
  if (bound != dispatch.bindings.size()) throw RunError("{} is given a buffer too many", name_);
  return slots;
}

void SimulatedKernel::run(const Dispatch& dispatch, sim::Order order, std::uint64_t seed) const {
  const Grid& grid = dispatch.grid;
  if (grid.groups == 0 || grid.threads == 0 || grid.threads > most_threads() ||
      grid.group_bytes % 16 != 0 || grid.group_bytes > most_group_bytes ||
      dispatch.arguments.size() > most_argument_bytes) {
    throw RunError("Metal would refuse this dispatch of {}", name_);
  }
  std::vector<std::byte> arguments = dispatch.arguments;
  std::vector<Slot> slots = bind(dispatch, arguments);
  std::vector<Number> numbers(attributes_.size());
  std::transform(attributes_.begin(), attributes_.end(), numbers.begin(),
                 [](const Attribute& attribute) { return number_for(attribute.name); });
  running_nonce = nonce_;
  sim::run_grid({narrow<unsigned>(grid.groups), narrow<unsigned>(grid.threads), order, seed}, [&] {
    // The slots are shared: a kernel has copied them before another thread can run.
    const std::span<std::byte> memory = group_memory(grid.group_bytes);
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (numbers[i] != nullptr) {
        slots[i].number = numbers[i](sim::position());
      } else if (attributes_[i].name == "threadgroup") {
        slots[i].memory = memory.data();
      }
    }
    function_(slots);
    const std::span<std::byte> fence = memory.subspan(grid.group_bytes);
    if (std::any_of(fence.begin(), fence.end(), [](std::byte byte) { return byte != all_ones; }))
      throw RunError("{} wrote beyond its threadgroup memory", name_);
  });
}

}  // namespace moebench::metal
