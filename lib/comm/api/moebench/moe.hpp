#pragma once

#include <cstdint>

#include "moebench/comm.hpp"

namespace moebench {

/// What a dispatch leaves on a rank, and what combine takes back.
enum class MoeLayout {
  /// A row for each selection, ordered by expert, source rank, token and slot. Combine applies the
  /// weights to the experts' outputs.
  expert,
  /// A row for each token that has an expert here, ordered by source rank and token. The caller
  /// sums that row's weighted outputs into one, and combine adds up those of all ranks.
  rank
};

/// What this rank has room for. Tokens and rows may differ between ranks.
struct MoeCapacity {
  /// In one dispatch.
  std::size_t tokens = 0;
  /// That it gets in one dispatch. By default, enough for any routing in which a token's experts
  /// differ.
  std::optional<std::size_t> rows;
  /// Dispatches that await their combine at once. Each has buffers of its own.
  std::size_t handles = 1;
  /// Whether dispatches take those buffers in turn, so that a combined handle stays readable for as
  /// long as possible. Otherwise each takes the first that are free, which are likelier in cache.
  bool in_turn = false;
};

/// One rank's input. The ids and weights must stay as they are until the combine has finished.
struct MoeTokens {
  std::size_t count = 0;
  const void* rows = nullptr;
  /// Top-k of each for every token. An id of -1 selects nothing.
  const std::int32_t* ids = nullptr;
  const float* weights = nullptr;
};

/// Where a dispatched row came from.
struct RowOrigin {
  std::int32_t rank;
  /// token * topk + slot. In the rank layout it is the token's first slot with an expert here.
  std::int32_t selection;
  bool operator==(const RowOrigin&) const = default;
};

/// The handle of a dispatch: what it left on this rank. The memory is the library's, and serves
/// another dispatch once this one is combined.
struct Dispatched {
  std::byte* rows = nullptr;
  const RowOrigin* origins = nullptr;
  /// The rows of each of this rank's `experts`, the first of which has the id `first_expert`.
  const std::int32_t* expert_counts = nullptr;
  std::size_t first_expert = 0;
  std::size_t experts = 0;
  /// Where the experts' outputs need no copy. It is `rows` itself unless those are cast.
  std::byte* outputs = nullptr;
  std::uint64_t serial = 0;
  /// Null unless the layout is `rank`: the number of rows, and top-k ids and weights for each. A
  /// slot without an expert on this rank has the id -1 and the weight 0.
  const std::int32_t* row_count = nullptr;
  const std::int32_t* ids = nullptr;
  const float* weights = nullptr;
};

/// How a dispatch and its combine went, for a caller that counts and checks them.
struct MoeTrace {
  /// The rows that this rank moved each way: to itself, inside its node, and to other nodes.
  std::size_t local_rows = 0;
  std::size_t node_rows = 0;
  std::size_t network_rows = 0;
  /// What the combine stored here before its last sum, if anything, and each selection's row in it
  /// or -1. A row is one expert's output, or if `summed` the weighted sum of its selections.
  const std::byte* returned = nullptr;
  std::vector<std::int32_t> places;
  bool summed = false;
};

/// Is told where, in a stream's order, rows begin and cease to move between ranks.
class MOEBENCH_API MoeObserver {
 public:
  virtual ~MoeObserver() = default;
  virtual void moving(Stream stream) = 0;
  virtual void moved(Stream stream) = 0;
};

/// Moves data between a handle's memory and an adapter's own arrays, so that the caller can leave
/// that out of its times. Each call has finished when it returns. Such a handle has no origins.
class MOEBENCH_API MoeConverter {
 public:
  virtual ~MoeConverter() = default;
  virtual void before_dispatch(const MoeTokens& tokens, Stream stream) = 0;
  virtual void after_dispatch(const Dispatched& handle) = 0;
  /// Takes the handle's `outputs`.
  virtual void before_combine(const Dispatched& handle) = 0;
  virtual void after_combine(const Dispatched& handle) = 0;
};

/// Dispatch and combine for layers of one shape. Both routes leave the same rows. `allgather` pads
/// each rank's tokens to the most that any has, and on a GPU only queues its work.
class MOEBENCH_API Moe {
 public:
  Moe(Communicator& comm, const MoeShape& shape, const MoeCapacity& capacity,
      MoeLayout layout = MoeLayout::expert, MoeRoute route = MoeRoute::alltoall);
  ~Moe();
  Moe(Moe&&) noexcept;
  Moe& operator=(Moe&&) noexcept;
  /// What the constructor would allocate. Collective.
  static MemoryNeed need(const Communicator& comm, const MoeShape& shape,
                         const MoeCapacity& capacity, MoeLayout layout = MoeLayout::expert,
                         MoeRoute route = MoeRoute::alltoall);

  /// Sends each token to its experts. If any rank passes its capacity or names an unknown expert,
  /// all throw Refusal. Where the route only queues the work, the next Communicator::wait() throws
  /// it, and the handle, which lacks rows, must still be combined or released.
  Dispatched dispatch(const MoeTokens& tokens, Stream stream = nullptr);
  /// Makes each token's row of `sums` the weighted sum of its experts' outputs, which lie in the
  /// order of the handle's rows. It sums in FP32, and rounds once, and once more for each partial
  /// sum that crosses a link. Peers may read the handle's memory after it returns.
  void combine(const Dispatched& handle, const void* outputs, void* sums, Stream stream = nullptr);

  /// The same in two halves, as with collectives. Each handle can have one under way.
  Dispatched start_dispatch(const MoeTokens& tokens, Stream stream = nullptr);
  void start_combine(const Dispatched& handle, const void* outputs, void* sums,
                     Stream stream = nullptr);
  void finish(const Dispatched& handle, Stream stream = nullptr);
  /// Moves started work along without waiting, for a caller on the host to call between pieces of
  /// its own. Not collective.
  void progress();
  /// Gives up a dispatch that will not be combined.
  void release(const Dispatched& handle);

  /// Null unless the route is an adapter.
  MoeConverter* converter() const;
  /// Null for none. Not collective.
  void observe(MoeObserver* observer);
  /// Until the handle's memory serves another dispatch. It waits for the stream, and reads the ids.
  MoeTrace trace(const Dispatched& handle, Stream stream = nullptr) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace moebench
