#include "imported.hpp"
#include "record/run.hpp"

namespace moebench::test {
namespace {

/// A log without a version in its heading, in which NCCL says these things.
std::string log_saying(const Words& messages) {
  std::string lines;
  for (const std::string& message : messages)
    lines += "oak-1:11:12 [0] NCCL INFO " + message + '\n';
  return replaced(replaced(sample("nccl_log/named.log"), " nccl-library=22807", ""), "# Out of",
                  lines + "# Out of");
}

class DebugLines : public Import {
 protected:
  /// The version, network, NICs, GPUDirect and transports, with "-" for an absent key.
  std::string kept_from(const Words& paths) {
    import(paths);
    const Texts environment = load_run(run).environment;
    Words values;
    for (const char* key : {"nccl", "nccl_network", "nccl_nics", "gpudirect", "nccl_transports"})
      values.push_back(value_or(environment, key, "-"));
    return join(values, " | ");
  }
};

TEST_F(DebugLines, AreKeptInTheEnvironment) {
  const std::string channel = "Channel 00/0 : 1[0] -> 0[0] ";
  const std::string ib = "NET/IB : Using [0]hca0:1/IB [1]hca0:2/IB [2]hca1:1/RoCE [RO]; OOB e:1<0>";
  const std::vector<std::pair<Words, std::string>> expected{
      {{"NCCL version 2.2", "Channel 00/02 :    0   1", channel + "via NE"}, "- | - | - | - | -"},
      {{"NCCL version 2.27.3+cuda12.9", ib, "Using network IB",
        "NET/IB : GPU Direct RDMA Disabled for HCA 2 'hca1'", channel + "via P2P/direct pointer",
        channel + "[receive] via NET/IB/0/GDRDMA", channel + "[send] via NET/IB/0",
        "24 coll channels, 0 collnet channels, 16 nvls channels, 32 p2p channels"},
       "2.27.3 | IB | hca0,hca1 | yes | NET,NVLS,P2P"},
      {{ib, "NET/Socket : Using [0]eth0:10.0.0.1<0>", "Using network Socket",
        channel + "[send] via NET/Socket/0", channel + "via SHM/direct/direct"},
       "- | Socket | eth0 | no | NET,SHM"},
      {{channel + "[send] via NET/AWS Libfabric/3(1)/GDRDMA/Shared"},
       "- | AWS Libfabric | - | yes | NET"},
      {{"Ring 00 : 0[0] -> 1[1] via direct shared memory",
        "GPU Direct RDMA Disabled for GPU 1b000 / HCA 0 (distance 7 > 4)"},
       "- | - | - | no | SHM"}};
  for (const auto& [messages, kept] : expected)
    EXPECT_EQ(kept_from({put("a.log", log_saying(messages))}), kept);
}

TEST_F(DebugLines, TestsThatDisagreeAllShow) {
  const std::string fast = log_saying({"Channel 00/0 : 1[0] -> 0[0] [send] via NET/IB/0/GDRDMA"});
  const std::string slow = replaced(fast, "IB/0/GDRDMA", "Socket/0");
  EXPECT_EQ(kept_from({put("a.log", fast), put("b.log", slow)}),
            "- | IB, Socket | - | no, yes | NET");
  EXPECT_EQ(kept_from({put("both.log", fast + slow)}), "- | IB, Socket | - | no, yes | NET");
}

TEST_F(DebugLines, ListsStayListsWhereNodesDisagree) {
  EXPECT_EQ(kept_from({put("a.log", log_saying({"NET/IB : Using [0]a:1/IB [1]b:1/IB",
                                                "Channel 00 : 1[0] -> 0[0] via SHM/direct"})),
                       put("b.log", log_saying({"NET/IB : Using [0]b:1/IB",
                                                "Channel 00 : 1[0] -> 0[0] via P2P/IPC"}))}),
            "- | - | b | - | P2P,SHM");
}

TEST_F(Import, KeepsTheHostsAndEveryKindOfGpu) {
  import_text(
      "# nThread 1\n#  Rank  0 Group  0 Pid 1 on ash device  0 [0x1b] New GPU\n"
      "#  Rank  1 Group  0 Pid 1 on elm device  0 [0000:1b:00] Old GPU\n"
      "#  Rank  2 Group  0 Pid 2 on elm device  1 [0000:1c:00] Old G");
  EXPECT_EQ(load_run(run).setting("device"), "New GPU, Old GPU");
  EXPECT_EQ(load_run(run).setting("hosts"), "ash, elm");
}

TEST_F(DebugLines, OfTheRealLogs) {
  SKIP_WITHOUT_DATA();
  EXPECT_EQ(kept_from({data_path("logs/nccl-tests/debug-odissei-2node-allreduce-torn-row.log")}),
            "2.22.3 | IB | mlx5_0,mlx5_2,mlx5_3,mlx5_4,mlx5_5 | yes | NET,P2P");
  EXPECT_EQ(kept_from({data_path("logs/nccl-tests/debug-odissei-1node-reducescatter.log")}),
            "2.22.3 | IB | mlx5_0,mlx5_2,mlx5_3,mlx5_4,mlx5_5 | - | P2P");
}

}  // namespace
}  // namespace moebench::test
