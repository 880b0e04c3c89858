// Writes a large run, for timing `moebench report` on it.
//
//   large_run coll RANKS DIR      200 collectives of 50 samples on every rank
//   large_run health NODES DIR    one test of every pair of nodes, of which one is slow

#include "base/error.hpp"
#include "base/random.hpp"
#include "base/units.hpp"
#include "record/rank_file.hpp"

namespace moebench {
namespace {

/// With the facts and series that a measured case has.
CaseRecord measured(CaseKey key, int participants, double time_us, std::size_t samples,
                    Random& random) {
  key.axes["cache"] = "fresh";
  CaseRecord record{.key = std::move(key), .participants = participants, .status = Status::ok};
  record.facts = {{"batch", 1}, {"bus_factor", 1}, {"memory_bytes", 1e6}, {"warmup", 2}};
  for (const char* name : {keys::time_us, "check_us"}) {
    for (std::size_t i = 0; i < samples; ++i)
      record.series[name].values.push_back(time_us * (1 + 0.1 * random.unit()));
  }
  return record;
}

void add_collectives(RankRecord& rank, Random& random) {
  for (const char* op : {"allreduce", "allgather", "reduce_scatter", "alltoall", "broadcast"}) {
    for (std::uint64_t size = 64; size < 64 * mib; size *= 2) {
      for (const char* backend : {"mpi", "shm"}) {
        const Texts axes{{"in_place", "0"}, {"redop", "sum"}};
        CaseRecord record =
            measured({"coll", op, backend, rank.ranks, rank.ranks / 8, "fp32", size, axes},
                     rank.ranks, 5 + static_cast<double>(size) / 1e4, 50, random);
        record.order = std::ssize(rank.cases);
        record.facts.insert({{"floor_us", 1},
                             {"memory_read_GBs", 20},
                             {"memory_write_GBs", 15},
                             {"memory_copy_GBs", 10}});
        rank.cases.push_back(std::move(record));
      }
    }
  }
}

void add_links(RankRecord& rank, Random& random) {
  for (int peer = 0; peer < rank.ranks; ++peer) {
    if (peer == rank.rank) continue;
    const int low = std::min(peer, rank.rank);
    const int high = std::max(peer, rank.rank);
    const Texts axes{{"src", std::to_string(low)}, {"dst", std::to_string(high)}};
    CaseRecord record =
        measured({"health", "copy", "mpi", rank.ranks, rank.ranks, "uint8", 16 * mib, axes}, 2,
                 low == 1 || high == 1 ? 1000 : 700, 7, random);
    record.order = std::int64_t{1000} * ((low + high) % rank.ranks);
    record.facts.insert({{"network", 1}, {"same_cpus", 1}});
    rank.cases.push_back(std::move(record));
  }
}

ExitStatus write_run(const std::vector<std::string>& words) {
  if (words.size() != 3 || (words[0] != "coll" && words[0] != "health"))
    throw InputError("usage: large_run coll|health COUNT DIR");
  const bool health = words[0] == "health";
  const auto ranks = static_cast<int>(parse_count(words[1], "COUNT", 8, 99999));
  for (int number = 0; number < ranks; ++number) {
    const std::string node = std::to_string(health ? number : number / 8);
    RankRecord rank{number, ranks, {{"host", "n" + node}, {"node", node}, {"run_id", "large"}}};
    for (std::size_t i = 0; i < 40; ++i)
      rank.environment[fmt::format("env.OMPI_MCA_setting_{}", i)] = std::string(5 * i, 'x');
    if (health || number % 8 == 0) rank.attachments["hwloc_xml"] = std::string(60 * kib, 'x');
    Random random(number);
    health ? add_links(rank, random) : add_collectives(rank, random);
    write_rank_file(fmt::format("{}/raw/rank{:05}.h5", words[2], number), rank);
  }
  return ExitStatus::success;
}

}  // namespace
}  // namespace moebench

int main(int argc, char** argv) {
  return static_cast<int>(
      moebench::guarded([&] { return moebench::write_run({argv + 1, argv + argc}); }));
}
