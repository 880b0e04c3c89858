#include <numeric>

#include "base/dtype.hpp"
#include "comm/api/moe_allgather.hpp"
#include "comm/api/moe_by_rank.hpp"
#include "comm/api/route.hpp"

namespace moebench {
namespace {

/// Collective.
MoeRoom agree_on_room(const Route& route, const MoeShape& shape, const MoeCapacity& capacity,
                      MoeLayout layout, MoeRoute way) {
  const RouteInfo& info = route.info();
  MpiRanks& ranks = route.ranks();
  require_support(info, info.moe, "dispatch and combine");
  const bool gathers = way == MoeRoute::allgather;
  if (gathers) require_support(info, info.collectives, "collectives to gather with");
  const std::string mine =
      fmt::format("{} {} {} {} {} {} {} {} {}", shape.hidden, shape.experts, shape.topk,
                  name_of(shape.dtype), shape.tensor_scale, capacity.handles, capacity.in_turn,
                  static_cast<int>(layout), static_cast<int>(way));
  if (!ranks.agree(ranks.broadcast(mine, 0) == mine))
    throw Refusal(
        "the ranks differ in the shape, the layout, the route or the handles; give all the same");
  if (std::min({shape.hidden, shape.experts, shape.topk, capacity.handles}) == 0)
    throw std::invalid_argument("hidden, experts, topk and handles must be at least 1");
  if (!(shape.tensor_scale >= 0x1p-64F && shape.tensor_scale <= 0x1p64F))
    throw std::invalid_argument("tensor_scale must be from 2^-64 to 2^64");
  if (std::ranges::count(info.moe_dtypes, shape.dtype) == 0) {
    throw std::invalid_argument(
        fmt::format("{} cannot dispatch {}; choose another type", info.name, name_of(shape.dtype)));
  }
  MoeRoom room{.shape = shape,
               .tokens_of = ranks.all_gather(capacity.tokens),
               .tokens = capacity.tokens,
               .experts = Blocks(shape.experts, ranks.size()).size(ranks.rank()),
               .gathers = gathers,
               .handles = capacity.handles,
               .layout = layout};
  const std::size_t most_copies = layout == MoeLayout::rank ? 1 : shape.topk;
  room.rows = capacity.rows.value_or(std::reduce(room.tokens_of.begin(), room.tokens_of.end()) *
                                     std::min(most_copies, room.experts));
  room.rows_of = ranks.all_gather(room.rows);
  return room;
}

}  // namespace

Objection inspect(const MoeRoom& room, std::size_t tokens, std::span<const std::int32_t> ids) {
  if (tokens > room.tokens) return Objection::too_many_tokens;
  // Adding 1 turns -1 into 0, and any id below that into a large number.
  std::uint32_t largest = 0;
  for (const std::int32_t id : ids) largest = std::max(largest, static_cast<std::uint32_t>(id) + 1);
  return largest > room.shape.experts ? Objection::unknown_expert : Objection::none;
}

void uphold(Objection objection, int rank) {
  if (objection == Objection::none) return;
  const char* cause = objection == Objection::too_many_tokens
                          ? "has more tokens than its capacity; raise that, or send fewer at a time"
                      : objection == Objection::too_many_rows
                          ? "would get more rows than its capacity; raise that, or spread the load"
                          : "names an expert that does not exist; count from 0, or use -1 for none";
  throw Refusal(fmt::format("the dispatch is refused, since rank {} {}", rank, cause));
}

struct Moe::State {
  enum class Stage { free, dispatching, dispatched, combining };
  struct Slot {
    std::unique_ptr<MoeSlot> buffers;
    Dispatched handle;
    Stage stage = Stage::free;
    comm::Device::Join under_way;
  };

  std::shared_ptr<Route> route;
  MoeRoom room;
  bool in_turn = false;
  std::vector<Slot> slots;
  std::uint64_t dispatches = 0;

  /// Only collective calls free a slot, so all ranks choose the same.
  Slot& free_slot() {
    const std::size_t first = in_turn ? dispatches % slots.size() : 0;
    for (const std::span<Slot> part : {std::span(slots).subspan(first), std::span(slots)}) {
      const auto slot = std::ranges::find(part, Stage::free, &Slot::stage);
      if (slot != part.end()) return *slot;
    }
    throw Refusal("every handle awaits its combine; combine or release one, or ask for more");
  }

  Slot& slot_of(const Dispatched& handle) {
    Slot& slot = slots[handle.serial % slots.size()];
    if (slot.handle.serial == handle.serial && slot.handle.rows == handle.rows) return slot;
    throw std::invalid_argument("the handle is another object's, or a later dispatch replaced it");
  }

  Slot& dispatched(const Dispatched& handle) {
    Slot& slot = slot_of(handle);
    if (slot.stage == Stage::dispatched) return slot;
    throw std::invalid_argument(slot.stage == Stage::dispatching
                                    ? "the handle's dispatch is under way; finish() it first"
                                    : "the handle was combined or released already");
  }

  template <class Start>
  void start(Slot& slot, Stream stream, bool split, Start work) {
    if (split) {
      slot.under_way = route->device().fork(stream, work);
    } else {
      route->device().join_all(stream);
      work(stream);
    }
    slot.stage = slot.stage == Stage::free ? Stage::dispatching : Stage::combining;
    if (!split) finish(slot, stream);
  }

  void finish(Slot& slot, Stream stream) {
    if (slot.under_way) std::exchange(slot.under_way, nullptr)(stream);
    if (slot.stage == Stage::dispatching) {
      slot.buffers->finish_dispatch(stream);
      slot.stage = Stage::dispatched;
    } else if (slot.stage == Stage::combining) {
      slot.buffers->finish_combine(stream);
      slot.stage = Stage::free;
    }
  }

  Dispatched dispatch(const MoeTokens& tokens, Stream stream, bool split) {
    if (tokens.count > 0 && (!tokens.rows || !tokens.ids || !tokens.weights))
      throw std::invalid_argument("the tokens' rows, ids or weights are null");
    Slot& slot = free_slot();
    start(slot, stream, split, [&](Stream on) { slot.buffers->start_dispatch(tokens, on, split); });
    slot.handle.serial = ++dispatches * slots.size() + (&slot - slots.data());
    return slot.handle;
  }

  void combine(const Dispatched& handle, const void* outputs, void* sums, Stream stream,
               bool split) {
    Slot& slot = dispatched(handle);
    start(slot, stream, split, [&](Stream on) {
      slot.buffers->start_combine(static_cast<const std::byte*>(outputs),
                                  static_cast<std::byte*>(sums), on, split);
    });
  }
};

Moe::Moe(Communicator& comm, const MoeShape& shape, const MoeCapacity& capacity, MoeLayout layout,
         MoeRoute route)
    : state_(std::make_unique<State>(
          State{comm.route_, agree_on_room(*comm.route_, shape, capacity, layout, route),
                capacity.in_turn})) {
  const MoeRoom& room = state_->room;
  const bool by_rank = layout == MoeLayout::rank;
  // Labels are counted in words.
  const std::size_t most_rows =
      by_rank ? (INT_MAX - comm.size()) / label_words(shape.topk) : INT_MAX;
  const std::size_t copies = by_rank ? std::min<std::size_t>(shape.topk, comm.size()) : shape.topk;
  const std::size_t sources = room.gathers ? comm.size() : 1;
  if (std::ranges::max(room.rows_of) > most_rows ||
      std::ranges::max(room.tokens_of) > most_rows / copies / sources) {
    throw Refusal("a rank's rows or selections cannot be counted in 31 bits; lower the capacity");
  }
  state_->slots.resize(capacity.handles);
  for (State::Slot& slot : state_->slots) {
    slot.buffers = comm.info().adapter ? state_->route->make_moe(room)
                   : by_rank           ? make_moe_by_rank(*state_->route, room)
                                       : make_moe_by_expert(*state_->route, room);
    slot.buffers->tune(*state_->slots.front().buffers);
    slot.handle = slot.buffers->buffers();
    slot.handle.first_expert = Blocks(shape.experts, comm.size()).first(comm.rank());
    slot.handle.experts = room.experts;
  }
}

Moe::~Moe() = default;
Moe::Moe(Moe&&) noexcept = default;
Moe& Moe::operator=(Moe&&) noexcept = default;

MemoryNeed Moe::need(const Communicator& comm, const MoeShape& shape, const MoeCapacity& capacity,
                     MoeLayout layout, MoeRoute route) {
  const Route& backend = *comm.route_;
  const MoeRoom room = agree_on_room(backend, shape, capacity, layout, route);
  if (backend.info().adapter) return backend.moe_need(room) * capacity.handles;
  const MemoryNeed slot = layout == MoeLayout::rank ? moe_by_rank_need(backend, room)
                                                    : moe_by_expert_need(backend, room);
  return slot * capacity.handles +
         (room.gathers ? moe_allgather_common_need(backend, room) : MemoryNeed());
}

Dispatched Moe::dispatch(const MoeTokens& tokens, Stream stream) {
  return state_->dispatch(tokens, stream, false);
}
Dispatched Moe::start_dispatch(const MoeTokens& tokens, Stream stream) {
  return state_->dispatch(tokens, stream, true);
}
void Moe::combine(const Dispatched& handle, const void* outputs, void* sums, Stream stream) {
  state_->combine(handle, outputs, sums, stream, false);
}
void Moe::start_combine(const Dispatched& handle, const void* outputs, void* sums, Stream stream) {
  state_->combine(handle, outputs, sums, stream, true);
}
void Moe::finish(const Dispatched& handle, Stream stream) {
  state_->finish(state_->slot_of(handle), stream);
}
void Moe::progress() {
  for (State::Slot& slot : state_->slots) {
    if (slot.stage == State::Stage::dispatching || slot.stage == State::Stage::combining)
      slot.buffers->progress();
  }
}
void Moe::release(const Dispatched& handle) {
  state_->dispatched(handle).stage = State::Stage::free;
}

MoeConverter* Moe::converter() const { return state_->slots.front().buffers->converter(); }
void Moe::observe(MoeObserver* observer) { state_->room.observer = observer; }
MoeTrace Moe::trace(const Dispatched& handle, Stream stream) const {
  return state_->slot_of(handle).buffers->trace(stream);
}

}  // namespace moebench
