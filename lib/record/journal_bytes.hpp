// A journal's bytes. Numbers are little-endian. A string, list or map is a u64 count and then its
// items.
//
//   entry           the payload as a string, and its 64-bit FNV-1a
//   first payload   the string "moebench journal"; i32 format, rank and ranks; the maps environment
//                   and attachments; a list of cases
//   later payloads  a u64 index, and the case that replaces the one there or follows the last
//   case            benchmark, op and backend; i32 ranks and nodes; dtype; u64 size; the map axes;
//                   i64 order; i32 participants; i32 status (ok, skipped, incomplete, wrong, from
//                   0); note; the maps facts (f64) and series
//   series          i32 fold (0 slowest, 1 each), and a list of f64

#pragma once

#include <bit>
#include <string_view>

#include "record/case.hpp"

namespace moebench::journal_bytes {

static_assert(std::endian::native == std::endian::little, "journals are little-endian");

inline constexpr std::string_view magic = "moebench journal";

/// FNV-1a.
inline std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325ULL;
  for (const char c : bytes) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3ULL;
  return hash;
}

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;

/// The fields of each structure in stored order, listed once for both directions.
template <class Archive, class T>
void fields(Archive& archive, T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, CaseKey>) {
    archive(value.benchmark, value.op, value.backend, value.ranks, value.nodes, value.dtype,
            value.size_bytes, value.axes);
  } else if constexpr (std::is_same_v<Plain, Series>) {
    archive(value.fold, value.values);
  } else if constexpr (std::is_same_v<Plain, CaseRecord>) {
    archive(value.key, value.order, value.participants, value.status, value.note, value.facts,
            value.series);
  } else {
    archive(value.rank, value.ranks, value.environment, value.attachments, value.cases);
  }
}

class Writer {
 public:
  template <class... Values>
  Writer& operator()(const Values&... values) {
    (put(values), ...);
    return *this;
  }
  const std::string& bytes() const { return bytes_; }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { value.second; }) {
      (*this)(value.first, value.second);
    } else if constexpr (requires { value.size(); }) {
      put(std::uint64_t{value.size()});
      for (const auto& item : value) put(item);
    } else {
      fields(*this, value);
    }
  }

  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}
  template <class... Values>
  void operator()(Values&... values) {
    (get(values), ...);
  }
  /// False once a read has run past the end.
  bool whole() const { return whole_; }
  std::size_t bytes_left() const { return rest_.size(); }

 private:
  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      whole_ = whole_ && rest_.size() >= sizeof value;
      if (!whole_) return;
      rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
      rest_.remove_prefix(sizeof value);
    } else if constexpr (requires { value.size(); }) {
      std::uint64_t count = 0;
      get(count);
      whole_ = whole_ && count <= rest_.size();
      for (; whole_ && count > 0; --count) get_item(value);
    } else {
      fields(*this, value);
    }
  }
  template <class Value>
  void get_item(std::map<std::string, Value>& map) {
    std::string name;
    get(name);
    get(map[name]);
  }
  template <class Sequence>
  void get_item(Sequence& sequence) {
    sequence.push_back({});
    get(sequence.back());
  }

  std::string_view rest_;
  bool whole_ = true;
};

}  // namespace moebench::journal_bytes
