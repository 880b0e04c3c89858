#pragma once

#include <array>
#include <memory>
#include <vector>

#include "series/metal/shaders.hpp"

namespace moebench::metal {

/// One problem's buffers and dispatches. The input and the windows are the GPU's own memory, so a
/// call copies nothing.
class Job final : public SeriesRunner {
 public:
  Job(const Shaders& shaders, const SeriesProblem& problem);

  std::span<float> input() override { return view<float>(Role::input); }
  SeriesOutput output() override;
  std::optional<double> run() override;
  /// Also spoils what the kernels hand to each other and to the host.
  void spoil_scratch() override;

 private:
  Buffer* buffer(Role role) const { return buffers_.at(static_cast<std::size_t>(role)).get(); }
  template <class T>
  std::span<T> view(Role role) const {
    const std::span<std::byte> bytes = buffer(role)->bytes();
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  const Shaders& shaders_;
  SeriesProblem problem_;
  shader::Cut cut_{};
  std::array<std::unique_ptr<Buffer>, role_count> buffers_;
  std::vector<Dispatch> dispatches_;
  std::vector<double> statistics_;
};

}  // namespace moebench::metal
