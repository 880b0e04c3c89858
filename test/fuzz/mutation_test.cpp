#include <algorithm>
#include <array>

#include "base/files.hpp"
#include "base/random.hpp"
#include "base/units.hpp"
#include "support/fixtures.hpp"
#include "targets.hpp"

// The fuzz targets on seeded mutations of their seeds, for builds without libFuzzer.
namespace moebench::test {
namespace {

std::string mutated(std::string text, Random& random) {
  constexpr auto splinters = std::to_array<std::string_view>(
      {"\n", " ", ",", "\"", "-", "0", "9999999999999999999", "4294967296", "1e308", "1e-320",
       "nan", "N/A", "#", "[", "\x1b[", "\xff", "\r"});
  for (std::uint32_t edits = 1 + random.below(3); edits > 0; --edits) {
    const std::size_t at = random.below(text.size() + 1);
    const std::size_t length = random.below(random.below(2) == 0 ? 8 : 400);
    switch (random.below(4)) {
      case 0:
        text.erase(at, length);
        break;
      case 1:
        text.insert(random.below(text.size() + 1), text.substr(at, length));
        break;
      default:
        text.replace(at, random.below(3), splinters.at(random.below(splinters.size())));
    }
  }
  return text;
}

class Parser : public ::testing::TestWithParam<std::size_t> {};

TEST_P(Parser, TakesOrRefusesAnyInput) {
  const fuzz::Target& target = fuzz::targets()[GetParam()];
  std::vector<std::string> seeds;
  for (const auto& file : std::filesystem::directory_iterator(source_path(target.seeds)))
    seeds.push_back(read_bytes(file, mib));
  std::sort(seeds.begin(), seeds.end());
  const Scratch scratch;
  const auto accepts = [&](const std::string& bytes) {
    return fuzz::accepts(target, bytes, scratch.path());
  };
  ASSERT_TRUE(std::any_of(seeds.begin(), seeds.end(), accepts));
  Random random(GetParam());
  for (std::size_t round = 0; round < 300; ++round) {
    const std::string bytes = mutated(seeds[round % seeds.size()], random);
    ASSERT_NO_THROW(accepts(bytes)) << bytes;
  }
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, ::testing::Range<std::size_t>(0, fuzz::targets().size()),
                         [](const auto& each) {
                           return std::string(fuzz::targets()[each.param].name);
                         });

}  // namespace
}  // namespace moebench::test
