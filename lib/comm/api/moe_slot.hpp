#pragma once

#include "base/shape.hpp"
#include "moebench/moe.hpp"

namespace moebench {

/// A shape, and what every rank has room for.
struct MoeRoom {
  MoeShape shape;
  /// By rank.
  std::vector<std::size_t> tokens_of;
  std::vector<std::size_t> rows_of;
  /// This rank's.
  std::size_t tokens = 0;
  std::size_t rows = 0;
  std::size_t experts = 0;
  /// Whether it is MoeRoute::allgather.
  bool gathers = false;
  MoeObserver* observer = nullptr;
  /// For an adapter, which serves all handles and makes either layout itself.
  std::size_t handles = 1;
  MoeLayout layout = MoeLayout::expert;
  /// Only for gathering or a route of messages, with one expert on each rank. Each token's `bytes`
  /// then arrive with its rows, in place of their origins.
  struct Labels {
    std::size_t bytes = 0;
    const std::byte* of_tokens = nullptr;
    std::byte* of_rows = nullptr;
  } labels;

  std::size_t selections() const { return tokens * shape.topk; }
  /// Experts' outputs take the place of their rows, unless those are cast.
  std::size_t output_bytes(std::size_t count) const {
    return shape.casts() ? count * shape.value_row_bytes() : 0;
  }
  void moving(Stream stream) const {
    if (observer != nullptr) observer->moving(stream);
  }
  void moved(Stream stream) const {
    if (observer != nullptr) observer->moved(stream);
  }
};

/// Why a rank cannot take part in a dispatch. It then sends no tokens, and tells all others.
enum class Objection : std::uint16_t { none, too_many_tokens, unknown_expert, too_many_rows };

/// A rank's objection to its own input, which is in host memory unless there is too much of it.
Objection inspect(const MoeRoom& room, std::size_t tokens, std::span<const std::int32_t> ids);
/// Throws Refusal unless there is no objection.
void uphold(Objection objection, int rank);

/// The buffers of one handle, and dispatch and combine on them by one route. Unless an operation is
/// `split`, its finish follows its start at once.
class MoeSlot {
 public:
  virtual ~MoeSlot() = default;

  /// Lets the first slot of a Moe choose among its kernels, and the others follow it. Collective.
  virtual void tune(const MoeSlot& /*first*/) {}
  /// The pointers of a handle, which never change.
  virtual Dispatched buffers() const = 0;
  virtual void start_dispatch(const MoeTokens& tokens, Stream stream, bool split) = 0;
  virtual void finish_dispatch(Stream /*stream*/) {}
  virtual void start_combine(const std::byte* outputs, std::byte* sums, Stream stream,
                             bool split) = 0;
  virtual void finish_combine(Stream /*stream*/) {}
  /// Between a start and its finish, does what needs no wait for another rank.
  virtual void progress() {}
  virtual MoeTrace trace(Stream stream) const = 0;
  /// The same for all slots of a Moe.
  virtual MoeConverter* converter() const { return nullptr; }
};

}  // namespace moebench
