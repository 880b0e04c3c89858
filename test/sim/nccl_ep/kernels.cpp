#include "sim/nccl_ep/kernels.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <stdexcept>

#include "base/minifloat.hpp"

namespace moebench::sim {
namespace {

float load_ep_value(ncclDataType_t type, const std::byte* row, std::size_t at) {
  if (type == ncclFloat32) return reinterpret_cast<const float*>(row)[at];
  const std::uint16_t bits = reinterpret_cast<const std::uint16_t*>(row)[at];
  return type == ncclFloat16 ? from_fp16(bits) : from_bf16(bits);
}

void store_ep_value(ncclDataType_t type, std::byte* row, std::size_t at, float value) {
  if (type == ncclFloat32) {
    reinterpret_cast<float*>(row)[at] = value;
  } else {
    reinterpret_cast<std::uint16_t*>(row)[at] =
        type == ncclFloat16 ? to_fp16(value) : to_bf16(value);
  }
}

/// It multiplies by a rounded 1/448 where our own kernels divide.
void cast_as_ep(const EpArrays& arrays, const std::byte* row, std::size_t place) {
  for (std::size_t first = 0; first < arrays.hidden; first += 128) {
    const std::size_t to = place * arrays.hidden + first;
    float amax = 1e-4F;
    for (std::size_t i = 0; i < 128; ++i)
      amax = std::max(amax, std::abs(load_ep_value(ncclBfloat16, row, first + i)));
    arrays.out_scales[to / 128] = amax * (1 / 448.0F);
    for (std::size_t i = 0; i < 128; ++i) {
      arrays.out[to + i] =
          std::byte{to_fp8(load_ep_value(ncclBfloat16, row, first + i) * (448 / amax))};
    }
  }
}

}  // namespace

std::int32_t* EpKernels::ids_of(std::size_t rank) const {
  return reinterpret_cast<std::int32_t*>(blocks_ + rank * geometry_.block_bytes());
}

float* EpKernels::weights_of(std::size_t rank) const {
  return reinterpret_cast<float*>(ids_of(rank) + selections());
}

std::byte* EpKernels::row_of(std::size_t rank, std::size_t row) const {
  return reinterpret_cast<std::byte*>(weights_of(rank) + selections()) +
         row * geometry_.most_row_bytes;
}

std::vector<std::size_t> EpKernels::slots_here(std::size_t source, std::size_t token) const {
  std::vector<std::size_t> slots;
  for (std::size_t slot = 0; slot < geometry_.topk; ++slot) {
    const std::int32_t id = ids_of(source)[token * geometry_.topk + slot];
    if (id < 0) continue;
    if (id / geometry_.own_experts >= geometry_.ranks) throw std::out_of_range("an unknown expert");
    if (id / geometry_.own_experts == geometry_.rank) slots.push_back(slot);
  }
  return slots;
}

void EpKernels::send_tokens(const EpArrays& arrays) const {
  const std::size_t rank = geometry_.rank;
  std::fill_n(ids_of(rank), selections(), -1);
  std::copy_n(arrays.ids, arrays.tokens * geometry_.topk, ids_of(rank));
  if (arrays.weights != nullptr)
    std::copy_n(arrays.weights, arrays.tokens * geometry_.topk, weights_of(rank));
  for (std::size_t token = 0; token < arrays.tokens; ++token)
    std::memcpy(row_of(rank, token), arrays.in + token * arrays.row_bytes(), arrays.row_bytes());
}

void EpKernels::receive_tokens(const EpArrays& arrays) {
  held_.clear();
  std::fill_n(arrays.expert_counts, geometry_.own_experts, 0);
  for (std::size_t i = 0; i < geometry_.ranks; ++i) {
    geometry_.low_latency ? receive_by_expert(arrays, geometry_.ranks - 1 - i)
                          : receive_flat(arrays, i);
  }
  if (arrays.row_count != nullptr) *arrays.row_count = static_cast<std::int32_t>(held_.size());
}

// The real order is a race. Here the last token of the last rank comes first.
void EpKernels::receive_by_expert(const EpArrays& arrays, std::size_t source) {
  const std::size_t topk = geometry_.topk;
  const std::size_t zone = geometry_.ranks * geometry_.most_tokens;
  std::int32_t* entry = table_ + geometry_.ranks + source * geometry_.most_tokens * (topk + 1);
  table_[source] = 0;
  for (std::size_t token = geometry_.most_tokens; token-- > 0;) {
    const std::vector<std::size_t> slots = slots_here(source, token);
    if (slots.empty()) continue;
    ++table_[source];
    entry[0] = static_cast<std::int32_t>(token);
    std::fill_n(entry + 1, topk, -1);
    for (const std::size_t slot : slots) {
      const std::size_t expert = ids_of(source)[token * topk + slot] % geometry_.own_experts;
      const std::size_t place = expert * zone + arrays.expert_counts[expert]++;
      if (place == (expert + 1) * zone) throw std::out_of_range("an expert's zone overflows");
      entry[1 + slot] = static_cast<std::int32_t>(place);
      held_.push_back({source, token * topk + slot, place});
      if (arrays.out_scales != nullptr) {
        cast_as_ep(arrays, row_of(source, token), place);
      } else {
        std::memcpy(arrays.out + place * arrays.row_bytes(), row_of(source, token),
                    arrays.row_bytes());
      }
    }
    entry += topk + 1;
  }
}

void EpKernels::receive_flat(const EpArrays& arrays, std::size_t source) {
  const std::size_t topk = geometry_.topk;
  for (std::size_t token = 0; token < geometry_.most_tokens; ++token) {
    std::vector<std::size_t> slots = slots_here(source, token);
    if (slots.empty()) continue;
    const std::size_t place = held_.size();
    if (place == geometry_.most_rows) throw std::out_of_range("more rows arrive than were allowed");
    held_.push_back({source, token * topk + slots.front(), place});
    std::memcpy(arrays.out + place * arrays.row_bytes(), row_of(source, token), arrays.row_bytes());
    const std::int32_t* ids = ids_of(source) + token * topk;
    std::ranges::sort(slots, {}, [&](std::size_t slot) { return ids[slot]; });
    for (std::size_t i = 0; i < topk; ++i) {
      const bool used = i < slots.size();
      arrays.out_ids[place * topk + i] = used ? ids[slots[i]] : -1;
      arrays.out_weights[place * topk + i] = used ? weights_of(source)[token * topk + slots[i]] : 0;
      if (used) ++arrays.expert_counts[ids[slots[i]] % geometry_.own_experts];
    }
  }
}

void EpKernels::send_outputs(const EpArrays& arrays) const {
  for (const auto& [source, selection, place] : held_) {
    if (place >= arrays.in_rows) throw std::out_of_range("combine lacks a row that arrived");
    std::memcpy(row_of(geometry_.rank, source * selections() + selection),
                arrays.in + place * arrays.row_bytes(), arrays.row_bytes());
  }
}

void EpKernels::sum_outputs(const EpArrays& arrays) const {
  for (std::size_t token = 0; token < arrays.tokens; ++token) {
    std::vector<float> sum(arrays.hidden);
    std::set<std::size_t> owners;
    for (std::size_t i = token * geometry_.topk; i < (token + 1) * geometry_.topk; ++i) {
      if (arrays.ids[i] < 0) continue;
      const std::size_t owner = arrays.ids[i] / geometry_.own_experts;
      if (!owners.insert(owner).second && !geometry_.low_latency) continue;
      const float weight = geometry_.low_latency ? arrays.weights[i] : 1;
      const std::byte* row = row_of(owner, geometry_.rank * selections() + i);
      for (std::size_t h = 0; h < sum.size(); ++h)
        sum[h] += weight * load_ep_value(arrays.type, row, h);
    }
    for (std::size_t h = 0; h < sum.size(); ++h)
      store_ep_value(arrays.type, arrays.out + token * arrays.row_bytes(), h, sum[h]);
  }
}

}  // namespace moebench::sim
