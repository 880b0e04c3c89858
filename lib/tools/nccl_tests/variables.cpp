#include "tools/nccl_tests/variables.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "base/units.hpp"
#include "run/launch/mpi_session.hpp"
#include "text/text_file.hpp"

namespace moebench {
namespace {

/// One of rank 0's variables. An empty one counts as unset. Making it is collective.
struct Variable {
  Variable(const MpiRanks& world, const char* suffix) : name(fmt::format("NCCL_TESTS_{}", suffix)) {
    const char* own = std::getenv(name.c_str());
    text = trim(world.broadcast(own != nullptr ? own : "", 0));
  }

  [[noreturn]] void refuse(const char* wanted) const {
    throw InputError("{}: '{}' is not {}", name, excerpt(text), wanted);
  }
  std::optional<double> number() const {
    if (text.empty()) return std::nullopt;
    if (to_finite(text).value_or(-1) < 0) refuse("a number of 0 or more");
    return to_finite(text);
  }

  std::string name;
  std::string text;
};

/// -1 unless all of the text is a number in that base.
int in_base(std::string_view text, int base) {
  int value = -1;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value, base).ptr;
  return end == text.data() + text.size() ? value : -1;
}

/// As C writes it.
int literal_value(std::string_view text) {
  if (text.starts_with("0x")) return in_base(text.substr(2), 16);
  if (text.starts_with("0b")) return in_base(text.substr(2), 2);
  return in_base(text, text.starts_with('0') ? 8 : 10);
}

/// Each task's group; empty if all are in one.
std::function<int(int task)> read_split(const Variable& mask, const Variable& rule) {
  if (!mask.text.empty()) {
    const std::string digits = lower(mask.text);
    const int bits = in_base(digits.substr(digits.starts_with("0x") ? 2 : 0), 16);
    if (bits < 0) mask.refuse("a hexadecimal mask, such as 0x7");
    if (bits == 0) return {};
    return [bits](int task) { return task & bits; };
  }
  if (rule.text.empty()) return {};
  struct Operator {
    std::string_view word, sign;
    std::function<int(int, int)> apply;
    int least;
  };
  const std::string text = lower(rule.text);
  for (const Operator& one :
       {Operator{"and", "&", std::bit_and(), 0}, Operator{"or", "|", std::bit_or(), 0},
        Operator{"mod", "%", std::modulus(), 1}, Operator{"div", "/", std::divides(), 1}}) {
    const std::string_view name = text.starts_with(one.word) ? one.word : one.sign;
    if (!text.starts_with(name)) continue;
    const int value = literal_value(trim(std::string_view(text).substr(name.size())));
    if (value >= one.least)
      return [apply = one.apply, value](int task) { return apply(task, value); };
  }
  rule.refuse("AND or OR and a mask, or MOD or DIV and a number above 0, such as 'MOD 8'");
}

/// nccl-tests rounds every block down to 16 bytes.
std::size_t whole_block(double bytes) { return static_cast<std::size_t>(bytes) / 16 * 16; }

/// The part `spread` of what a rank sends is shared in proportion to how far on the receiver is,
/// and the rest evenly.
CollTraffic by_distance(int ranks, std::size_t wanted, double spread) {
  const double n = ranks;
  const double total = n * static_cast<double>(whole_block(static_cast<double>(wanted) / n));
  return [=](int from, int to) {
    if (ranks == 1) return whole_block(total);
    const double distance = (to + ranks - from) % ranks;
    return whole_block((1 - spread) * (total / n) +
                       spread * (distance * total / (n * (n - 1) / 2)));
  };
}

using Matrix = std::vector<std::vector<std::size_t>>;

Matrix read_matrix(const std::string& path, double scale, MpiRanks& world) {
  constexpr double most_bytes = 1024.0 * gib;
  std::string text;
  agree_on_input(world, [&] {
    if (world.rank() == 0) text = read_text(path, gib);
  });
  Matrix matrix;
  for (const std::string& line : split(world.broadcast(text, 0), '\n')) {
    if (trim(line).empty()) continue;
    matrix.emplace_back();
    std::istringstream words(line);
    for (std::string word; words >> word;) {
      const double bytes = to_finite(word).value_or(-1);
      if (bytes < 0 || bytes * scale > most_bytes) {
        throw InputError("{}, row {}: '{}' is not a count of bytes from 0 to 1024G", path,
                         matrix.size(), excerpt(word));
      }
      matrix.back().push_back(whole_block(bytes * scale));
    }
  }
  for (std::size_t row = 0; row < matrix.size(); ++row) {
    if (matrix[row].size() == matrix.size()) continue;
    throw InputError("{} has {}, but row {} has {}; the matrix must be square", path,
                     counted(matrix.size(), "row"), row + 1, counted(matrix[row].size(), "value"));
  }
  return matrix;
}

void read_traffic(CollVariation& variation, MpiRanks& world) {
  const std::string path = Variable(world, "ALLTOALLV_MATRIX_FILE").text;
  if (path.empty()) {
    const double spread = std::min(Variable(world, "ALLTOALLV_SPREAD").number().value_or(1), 1.0);
    variation.pattern = fmt::format("spread{}", spread);
    variation.traffic = [=](int ranks, std::size_t wanted) {
      return by_distance(ranks, wanted, spread);
    };
    return;
  }
  const double scale = Variable(world, "ALLTOALLV_MATRIX_SCALE").number().value_or(1);
  const auto matrix = std::make_shared<Matrix>(read_matrix(path, scale, world));
  std::map<int, std::size_t> group_sizes;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (++group_sizes[variation.group_of ? variation.group_of(rank) : 0] <= matrix->size())
      continue;
    throw InputError(
        "{} has {}, which is fewer than the ranks; give it a row and a column for each", path,
        counted(matrix->size(), "row"));
  }
  variation.pattern = "matrix";
  variation.traffic = [matrix](int /*ranks*/, std::size_t /*wanted*/) {
    return [matrix](int from, int to) { return (*matrix)[from][to]; };
  };
}

}  // namespace

NcclTestsWishes read_wishes(const NcclTestsCall& call, MpiRanks& world) {
  using Wait = CollMode::Wait;
  constexpr std::array waits{Wait::never, Wait::with_barrier, Wait::alone, Wait::each_sample};
  CollVariation variation{
      {call.sweep.grouped, waits.at(call.sweep.blocking), call.register_locally}};
  if (const Variable device(world, "DEVICE"); !device.text.empty())
    throw InputError("{} cannot be honoured; choose GPUs with CUDA_VISIBLE_DEVICES", device.name);

  const Variable mask(world, "SPLIT_MASK");
  // nccl-tests splits its processes, so the GPUs of one stay together.
  if (const auto group_of = read_split(mask, Variable(world, "SPLIT")))
    variation.group_of = [group_of, each = call.gpus_per_task()](int rank) {
      return group_of(rank / each);
    };
  if (call.op == CollOp::alltoallv) {
    if (const Variable each(world, "ALLTOALLV_PRINT_SUMMARY"); each.number().value_or(0) > 0)
      throw InputError("{} cannot be honoured; unset it, and keep the ranks' times with --out",
                       each.name);
    read_traffic(variation, world);
  }
  return {variation, Variable(world, "MIN_BW").number()};
}

}  // namespace moebench
