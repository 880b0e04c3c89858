// Gives Python the tests' reference for the block formats, from standard input to standard output.
//
//   block_reference token
//   block_reference cast|decode DTYPE HIDDEN TENSOR_SCALE

#include <cstdio>
#include <string>

#include "support/block_formats.hpp"

namespace {

template <class T>
int write_all(const std::vector<T>& data) {
  return std::fwrite(data.data(), sizeof(T), data.size(), stdout) == data.size() ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace moebench;
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 1) return write_all(reference::hard_token());
  if (words.size() != 4) return 2;
  const std::string names[] = {"fp8", "mxfp8", "mxfp4", "nvfp4"};
  const auto* name = std::ranges::find(names, words[1]);
  if (name == std::end(names)) return 2;
  const MoeShape shape{.hidden = std::stoul(words[2]),
                       .dtype = reference::block_formats[name - names],
                       .tensor_scale = std::stof(words[3])};
  const bool casts = words[0] == "cast";
  reference::Bytes input(casts ? shape.value_row_bytes() : shape.dispatch_row_bytes());
  if (std::fread(input.data(), 1, input.size(), stdin) != input.size()) return 1;
  return casts ? write_all(reference::as_dispatched(input.data(), shape))
               : write_all(reference::decoded(input.data(), shape));
}
