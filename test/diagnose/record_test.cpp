#include "bench/p2p/schedule.hpp"
#include "support/runs.hpp"

namespace moebench::test {
namespace {

/// A health run of 8 nodes at 1 GB/s, with `change` applied to each rank's record of a link.
void add_links(MadeRun& run, const std::function<void(CaseRecord&, int round)>& change) {
  const Tournament tournament(8);
  for (int round = 0; round < tournament.rounds(); ++round) {
    for (int rank = 0; rank < 8; ++rank) {
      const int peer = tournament.partner(rank, round);
      const Texts ends{{"src", std::to_string(std::min(rank, peer))},
                       {"dst", std::to_string(std::max(rank, peer))}};
      CaseRecord& record =
          run.add(rank, {"health", "copy", "mpi", 8, 8, "uint8", 1000, ends}, 2, {1});
      record.order = round * std::int64_t{1000};
      change(record, round);
    }
  }
}

bool joins(const CaseRecord& record, const std::string& ends) {
  return record.key.axis("src") + "-" + record.key.axis("dst") == ends;
}

TEST(HealthReport, AHealthyRunHasOnlyTheHeader) {
  MadeRun run(8, 1);
  add_links(run, [](CaseRecord&, int) {});
  EXPECT_FALSE(run.report().unhealthy);
  EXPECT_EQ(run.text("health/findings.csv"),
            "kind,subject,peer,measured_GBs,expected_GBs,detail\n");
}

TEST(HealthReport, FindingsComeFirstAndLeaveTheStatusAlone) {
  MadeRun run(8, 1);
  add_links(run, [](CaseRecord& record, int) {
    if (joins(record, "2-5")) record.series[keys::time_us].values = {2.5};
  });
  const Report report = run.report();
  EXPECT_TRUE(report.unhealthy);
  EXPECT_EQ(report.status, ExitStatus::success);
  EXPECT_THAT(run.text("health/findings.csv"),
              HasSubstr("\nslow_link,n2,n5,0.400000,1.000000,\"1000 B on mpi between nodes: 40% of "
                        "the median of 28 such links; tested by rank 2 and rank 5\"\n"));
  EXPECT_THAT(run.text("summary.md"),
              testing::StartsWith("# moebench: run\n\nUNHEALTHY: 1 finding"));
}

TEST(HealthReport, OpensWithWhatToDrainAndHow) {
  MadeRun run(8, 1);
  run.ranks[0].environment[keys::started] = "2026-03-01T12:34:56Z";
  add_links(run, [](CaseRecord& record, int) {
    if (record.key.axis("src") < "2") record.series[keys::time_us].values = {4};
  });
  run.report();
  EXPECT_THAT(
      run.text("summary.md"),
      HasSubstr("Drain 2 of 8 nodes.\n\nTested on 2026-03-01 at 12:34 UTC; health/nodes.csv "
                "has the reasons.\n\n    drain     n[0-1]\n    good      n[2-7]\n\n    scontrol "
                "update NodeName='n[0-1]' State=DRAIN Reason='moebench 2026-03-01'\n"));
  EXPECT_THAT(run.text("health/nodes.csv"),
              testing::StartsWith("node,verdict,reason\nn0,drain,\"slow_node: 7 of its 7 links"));

  run.ranks[1].environment[keys::host] = "x'; reboot #";
  run.ranks[0].environment[keys::started] = "'$(reboot)'";
  EXPECT_THAT(run.report().text, HasSubstr("update NodeName=n0 State=DRAIN Reason='moebench'\n"));
}

TEST(HealthReport, LinksAreHeldAgainstTheirPortsAndTheSystem) {
  const auto opening = [](const Facts& facts, bool system_named = false) {
    MadeRun run(8, 1);
    if (system_named)
      run.ranks[0].environment[keys::system] = stored_form(*find_system("h100-sxm"));
    // At 0.01 GB/s.
    add_links(run, [&](CaseRecord& record, int) {
      record.facts = facts;
      record.key.size_bytes = 10'000'000;
      record.series[keys::time_us].values = {1e6};
    });
    const std::string line = split(run.report().text, '\n').at(3);
    const Row first = run.table("health/nodes.csv").at(0);
    const bool unjudged = first.at("reason").find("speed not judged") != std::string::npos;
    EXPECT_EQ(unjudged, line.starts_with("SPEED NOT JUDGED"));
    return line.substr(0, line.find(':')) + " " + first.at("verdict");
  };
  EXPECT_EQ(opening({}), "SPEED NOT JUDGED good");
  EXPECT_EQ(opening({{keys::port_GBs, 0.0125}}), "GOOD good");
  EXPECT_EQ(opening({{keys::port_GBs, 0.017}}), "SPEED NOT JUDGED good");
  EXPECT_EQ(opening({{keys::port_GBs, 0.025}}), "UNHEALTHY suspect");
  EXPECT_EQ(opening({{keys::port_GBs, 0.025}, {keys::sockets, 1}}), "SPEED NOT JUDGED good");
  EXPECT_EQ(opening({{keys::port_GBs, 0.0125}, {keys::virtual_port, 1}}), "SPEED NOT JUDGED good");
  EXPECT_EQ(opening({{keys::port_GBs, 1.25}, {keys::virtual_port, 1}}), "UNHEALTHY suspect");
  EXPECT_EQ(opening({{keys::system_GBs, 50}}), "SPEED NOT JUDGED good");
  EXPECT_EQ(opening({{keys::system_GBs, 50}, {keys::port_GBs, 0.0125}}, true), "UNHEALTHY suspect");
}

TEST(HealthReport, TakesItsSwitchesFromTheRecordOrTheCaller) {
  MadeRun run(8, 1);
  add_links(run, [](CaseRecord& record, int) {
    if (record.key.axis("src") < "2" && record.key.axis("dst") >= "2")
      record.series[keys::time_us].values = {4};
  });
  for (RankRecord& rank : run.ranks)
    rank.environment[keys::switches] = fmt::format("top.s{}", rank.rank / 2);
  run.report();
  EXPECT_EQ(only(run.table("health/findings.csv"), {}).at("subject"), "s0");

  const auto renamed = [](const std::string& host) {
    return host == "n7" ? "" : fmt::format("top.t{}", (host[1] - '0') / 2);
  };
  EXPECT_THAT(write_report({run.scratch.path("run")}, run.scratch.path("run"), {}, renamed).text,
              AllOf(HasSubstr("slow_switch: t0,"), HasSubstr("--topology has no switch for n7")));
}

TEST(HealthReport, WhenEveryNodeIsSlowItPointsToWhatTheyShare) {
  for (const bool all : {false, true}) {
    MadeRun run(8, 1);
    add_links(run, [&](CaseRecord& record, int) {
      record.facts[keys::expected_GBs] = 1;
      if (all || record.key.axis("src") == "0") record.series[keys::time_us].values = {4};
    });
    const Report report = run.report();
    EXPECT_EQ(run.table("health/findings.csv").size(), all ? 8 : 1);
    EXPECT_EQ(report.text.find("Every node is slow") != std::string::npos, all);
  }
}

TEST(HealthReport, ALineRatePassesASoundLinkAndFailsOneAtHalfOfIt) {
  for (const auto& [share, line_rate, unhealthy] :
       {std::tuple(0.75, true, false), {0.5, true, true}, {0.75, false, true}}) {
    MadeRun run(8, 1);
    const Facts expected = line_rate ? Facts{{keys::line_rate, 1}, {keys::expected_GBs, 1 / share}}
                                     : Facts{{keys::expected_GBs, 1 / share}};
    add_links(run, [&](CaseRecord& record, int) { record.facts = expected; });
    EXPECT_EQ(run.report().unhealthy, unhealthy) << share;
  }
}

TEST(HealthReport, SaysWhenNcclMayHaveUsedANeighboursNic) {
  for (const std::string disabled : {"0", "1"}) {
    MadeRun run(8, 2);
    run.ranks[0].environment["env.NCCL_PXN_DISABLE"] = disabled;
    add_links(run, [](CaseRecord& record, int) {
      record.facts = {{keys::baseline, 2}, {keys::gpu_memory, 1}, {keys::network, 1}};
    });
    EXPECT_EQ(run.report().text.find("(PXN)") != std::string::npos, disabled == "0");
  }
}

TEST(HealthReport, OnlyThePairsUnderTestHaveFailed) {
  for (const int last : {0, 3}) {
    MadeRun run(8, 1);
    const std::string hung = fmt::format("{}-7", last);
    add_links(run, [&](CaseRecord& record, int round) {
      if (round > last || joins(record, hung)) record.status = Status::incomplete;
    });
    const Report report = run.report();
    EXPECT_EQ(report.status, ExitStatus::unfinished);
    const Rows findings = run.table("health/findings.csv");
    ASSERT_EQ(findings.size(), 1);
    only(findings,
         {{"kind", "failed_link"}, {"subject", fmt::format("n{}", last)}, {"peer", "n7"}});
    EXPECT_EQ(where(run.table("health/nodes.csv"), {{"verdict", "drain"}}).size(), 1);
    EXPECT_EQ(where(run.table("health/nodes.csv"), {{"verdict", "untested"}}).size(), 6);
    EXPECT_THAT(report.text, HasSubstr(fmt::format("did not reach {} tests", 4 * (6 - last))));
  }
}

TEST(HealthReport, AMissingRankFileFailsNoLink) {
  MadeRun run(8, 1);
  add_links(run, [](CaseRecord&, int) {});
  run.store();
  std::filesystem::remove(run.rank_file(3));
  const Report report = run.report_stored();
  EXPECT_EQ(report.status, ExitStatus::unfinished);
  EXPECT_THAT(report.text, AllOf(HasSubstr("No findings among 7 ranks"), HasSubstr("UNDECIDED: ")));
}

/// Imported logs of all pairs of 5 hosts, each with a small and a large size.
void add_logs(MadeRun& run, const std::function<bool(CaseRecord&)>& keep) {
  for (char one = 'a'; one <= 'e'; ++one) {
    for (char other = 'e'; other > one; --other) {
      for (const std::uint64_t size : {1000, 100000}) {
        const Texts hosts{{"hosts", fmt::format("{},{}", one, other)}};
        CaseRecord& row =
            run.add(0, {"coll", "sendrecv", "nccl", 2, 2, "fp32", size, hosts}, 0, {10});
        row.facts["bus_factor"] = 1;
        if (!keep(row)) run.ranks[0].cases.pop_back();
      }
    }
  }
}

TEST(HealthOfLogs, AShorterSweepIsNoSlowerLink) {
  MadeRun run(1);
  add_logs(run, [](CaseRecord& row) {
    return row.key.axis("hosts") != "a,b" || row.key.size_bytes == 1000;
  });
  EXPECT_THAT(run.report().text, HasSubstr("No findings among 5 nodes"));
}

TEST(HealthOfLogs, ALinkHasTheMeanOfItsRowsAndFailsWithAny) {
  MadeRun run(1);
  add_logs(run, [](CaseRecord& row) {
    const std::string hosts = row.key.axis("hosts");
    if (hosts == "a,b") row.series[keys::time_us].values = {20};
    if ((hosts == "c,d" || hosts == "c,e") && row.key.size_bytes > 1000)
      row.status = Status::incomplete;
    return true;
  });
  run.report();
  const Rows findings = run.table("health/findings.csv");
  ASSERT_EQ(findings.size(), 3);
  only(findings,
       {{"kind", "slow_link"}, {"measured_GBs", "2.525000"}, {"expected_GBs", "5.050000"}});
  EXPECT_THAT(only(findings, {{"kind", "failed_link"}, {"peer", "e"}}).at("detail"),
              HasSubstr("2 failed links share c"));
}

}  // namespace
}  // namespace moebench::test
