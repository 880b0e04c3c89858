#pragma once

#include "comm/api/call.hpp"

namespace moebench {

/// The memory that the ranks of a node have mapped of each other, by which a direct route finds its
/// peers' operands. An operand that lies elsewhere is copied through a staging area.
class PeerBuffers {
 public:
  /// One allocation: where this rank sees each member's part, and what keeps those alive.
  struct Mapping {
    std::vector<std::byte*> parts;
    std::shared_ptr<void> owner;
    std::size_t own_bytes = 0;
    /// The address of all parts at once, if there is one.
    std::byte* multicast = nullptr;
  };
  /// Collective. Sizes may differ between members.
  using Map = std::function<Mapping(std::size_t bytes)>;

  /// What a member tells the others before a call.
  struct Notice {
    std::uint64_t input = 0;
    std::uint64_t output = 0;
    /// If any member's staging area is too small, all grow() and give notice again.
    bool cramped = false;
  };

  PeerBuffers(int member, Map map) : member_(member), map_(std::move(map)) {}

  /// Collective.
  Buffer allocate(std::size_t bytes);
  void grow();

  /// `copy_input` stages even an input that peers could reach. The output needs reaching only if
  /// `peers_write` it.
  Notice give_notice(const Call& call, bool copy_input, bool peers_write);
  /// As give_notice(), but in place of the output peers reach a staging area of `bytes`.
  Notice give_notice_with_scratch(const Call& call, std::size_t bytes);
  /// Of the last notice; null where the operand is used as it lies.
  std::byte* staged_input() const { return staged_input_; }
  std::byte* staged_output() const { return staged_output_; }
  /// Where this rank sees the input or output of a member's notice; null if it has none.
  std::byte* address(int member, std::uint64_t location) const {
    if (location == 0) return nullptr;
    return mappings_[(location >> offset_bits) - 1].parts[member] +
           location % (1ULL << offset_bits);
  }
  /// Of a location that all members gave; null if its memory has none.
  std::byte* multicast_address(std::uint64_t location) const {
    std::byte* first = location == 0 ? nullptr : mappings_[(location >> offset_bits) - 1].multicast;
    return first == nullptr ? nullptr : first + location % (1ULL << offset_bits);
  }

 private:
  /// A location is a mapping's number, from 1, above an offset.
  static constexpr unsigned offset_bits = 48;

  /// 0 if peers cannot reach it.
  std::uint64_t locate(std::span<const std::byte> data) const;
  /// Gives each operand that has bytes to stage its place in the staging area.
  Notice stage(Notice notice, Extent input, Extent output);

  int member_;
  Map map_;
  /// The first is the staging area. A freed one stays, empty, so that the others keep their
  /// numbers.
  std::vector<Mapping> mappings_{1};
  std::size_t wanted_bytes_ = 0;
  std::byte* staged_input_ = nullptr;
  std::byte* staged_output_ = nullptr;
};

}  // namespace moebench
