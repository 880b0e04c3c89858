#pragma once

#include "comm/api/route.hpp"
#include "comm/nccl_ep/library.hpp"

namespace moebench {

class NcclEpSlot;

/// NCCL EP's buffers for messages, which the slots of a Moe share, and their converter. A caller
/// that does not use the converter gets the same steps inside dispatch and combine.
class NcclEpGroup final : public MoeConverter {
 public:
  /// `config` has the mode's own settings. Collective.
  NcclEpGroup(const Route& route, const MoeRoom& room, ncclEpGroupConfig_t config);
  /// Collective, but leaves the group to the process's end while an exception unwinds.
  ~NcclEpGroup() override;
  NcclEpGroup(const NcclEpGroup&) = delete;
  NcclEpGroup& operator=(const NcclEpGroup&) = delete;

  ncclEpGroup_t handle() const { return handle_; }
  void add(NcclEpSlot& slot) { slots_.push_back(&slot); }
  /// For a dispatch that starts. If before_dispatch() has not seen it, this does and returns false.
  bool admit(const MoeTokens& tokens, Stream stream);

  /// Throws Refusal on all ranks for input on which NCCL EP would abort or overrun a buffer.
  void before_dispatch(const MoeTokens& tokens, Stream stream) override;
  void after_dispatch(const Dispatched& handle) override;
  void before_combine(const Dispatched& handle) override;
  void after_combine(const Dispatched& handle) override;

 private:
  NcclEpSlot& slot_of(const Dispatched& handle) const;

  const Route& route_;
  const MoeRoom& room_;
  ncclEpGroup_t handle_ = nullptr;
  std::vector<NcclEpSlot*> slots_;
  /// Dispatches that before_dispatch() has passed, and that have not started.
  std::size_t admitted_ = 0;
};

/// NCCL EP takes one capacity for all ranks.
inline std::size_t ep_tokens(const MoeRoom& room) {
  return std::max<std::size_t>(std::ranges::max(room.tokens_of), 1);
}

}  // namespace moebench
