#include <fmt/core.h>

#include <filesystem>

#include "base/strings.hpp"
#include "samples.hpp"
#include "support/process.hpp"
#include "text/json.hpp"
#include "text/text_file.hpp"
#include "topology/binding.hpp"

namespace moebench::test {
namespace {

Json topo(const Words& options) {
  const Outcome outcome = run_moebench(Words{"topo", "--json"} + options);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

/// gpus, links_per_gpu_pair, pair_capacity_GBs and inactive_links.
std::string headline(const Json& json) {
  return Json{json.at("gpus"), json.at("links_per_gpu_pair"), json.at("pair_capacity_GBs"),
              json.at("inactive_links")}
      .dump();
}

std::string complaint(const Words& options) {
  const Outcome outcome = run_moebench(Words{"topo"} + options);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out, "");
  return outcome.err;
}

Words all_samples() {
  return {
      "--hwloc-xml",     sample_path("node.hwloc.xml"),  "--nccl-xml", sample_path("node.nccl.xml"),
      "--nvlink-status", sample_path("node.nvlink.txt"), "--ranks",    "2"};
}

TEST(Topo, JsonHasThePromisedKeys) {
  const Json json = topo(all_samples());
  EXPECT_EQ(headline(json), "[2,3,76.5,2]");
  EXPECT_EQ(json.at("placement"), Json::parse(R"([{"rank":0,"cpus":[2,3,6,7],"numa":1,"gpu":0},
                                                  {"rank":1,"cpus":[0,1,4,5],"numa":0,"gpu":1}])"));
  std::vector<std::string> keys;
  for (const auto& item : json.items()) keys.push_back(item.key());
  EXPECT_THAT(keys, ElementsAre("cores_shared", "cpu_model", "gpu_devices", "gpus",
                                "inactive_links", "link_GBs", "link_matrix", "links_per_gpu_pair",
                                "network_GBs", "network_ports", "nic_devices", "notes",
                                "numa_nodes", "packages", "pair_capacity_GBs", "placement"));
}

TEST(Topo, TellsTheKindsOfFilesItself) {
  const Words named = all_samples();
  EXPECT_EQ(topo({named[5], named[1], "--ranks", "2", named[3]}), topo(named));
  const std::string matrix = sample_path("node.matrix.txt");
  const Json json = topo({matrix});
  EXPECT_EQ(headline(json), "[4,4,null,null]");
  EXPECT_EQ(json.at("gpu_devices").at(2).at("numa"), 1);
  EXPECT_EQ(format_ranges(json.at("numa_nodes").at(1).at("cpus").get<std::vector<int>>()), "16-31");
  EXPECT_EQ(topo({"--nvlink-status", matrix}), json);
  EXPECT_THAT(complaint({named[1], "--nccl-xml", named[1]}), HasSubstr("of the same kind"));
  EXPECT_THAT(complaint({source_path("ruff.toml")}), HasSubstr("nothing that topo reads"));
}

TEST(Topo, TextShowsDevicesLinksAndBindings) {
  const Outcome outcome = run_moebench(Words{"topo"} + all_samples());
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("2 x Example GPU"), HasSubstr("25.0  mlx5_0\n"),
                    HasSubstr("Pair capacity       76.5 GB/s each way\n"),
                    HasSubstr("   0    0          1  2-3,6-7\n"), Not(HasSubstr("Note"))));
}

TEST(Topo, SavedFilesAreNotMixedWithThisNode) {
  const Json nccl = topo({"--nccl-xml", sample_path("node.nccl.xml"), "--ranks", "2"});
  EXPECT_EQ(headline(nccl), "[2,3,null,null]");
  EXPECT_EQ(nccl.at("placement").at(0).at("cpus").dump(), "[2,3,6,7]");
  EXPECT_TRUE(nccl.at("cpu_model").is_null());
  const Json status = topo({"--nvlink-status", sample_path("node.nvlink.txt"), "--ranks", "1"});
  EXPECT_EQ(status.at("placement").dump(), R"([{"cpus":[],"gpu":0,"numa":null,"rank":0}])");
  EXPECT_TRUE(status.at("numa_nodes").empty());
}

TEST(Topo, LiveBindingsStayOnTheCpusItWasGiven) {
  const Binder binder;
  const std::vector<int> before = binder.current_cpus();
  if (before.size() < 2) GTEST_SKIP() << "on one CPU there is none to withhold";
  binder.bind(std::vector{before.back()});
  const Json json = topo({"--ranks", "2"});
  binder.bind(before);
  EXPECT_FALSE(json.at("numa_nodes").empty());
  EXPECT_EQ(json.at("placement").at(1).at("cpus"), Json::array({before.back()}));
  EXPECT_EQ(json.at("cores_shared"), true);
  EXPECT_TRUE(topo({}).at("placement").empty());
}

TEST(Topo, FilesSavedOnWindowsReadTheSame) {
  const Scratch scratch;
  Words options = all_samples();
  for (const std::size_t at : {1, 3, 5}) {
    options[at] =
        scratch.write(std::to_string(at), as_utf16(with_crlf(read_text(options[at], mib))));
  }
  EXPECT_EQ(topo(options), topo(all_samples()));
}

TEST(Topo, BadInputGivesStatus2AndNamesFileAndCause) {
  const Scratch scratch;
  const std::string huge = scratch.write("huge.xml", "");
  std::filesystem::resize_file(huge, 64 * mib + 1);
  for (const auto& [option, root] :
       {std::pair{"--hwloc-xml", "topology"}, std::pair{"--nccl-xml", "system"}}) {
    const std::string open = fmt::format("<{}>", root);
    std::string deep = open;
    for (int level = 0; level < 256; ++level) deep += "<pci>";
    EXPECT_THAT(complaint({option, scratch.write("deep.xml", deep)}),
                HasSubstr("deep.xml:1: elements are nested over 256 deep"));
    EXPECT_THAT(complaint({option, scratch.write("cut.xml", open + "\n<a b=\"")}),
                HasSubstr("cut.xml:2: the XML is truncated"));
    EXPECT_THAT(complaint({option, scratch.write("page.xml", "<html/>")}),
                AllOf(HasSubstr("page.xml is not"), HasSubstr("its root is <html>")));
    EXPECT_THAT(complaint({option, huge}),
                HasSubstr("huge.xml is larger than the limit of 64 MiB"));
  }
  std::string tags = "<system>";
  for (int tag = 0; tag < 2'000'000; ++tag) tags += "<a/>";
  EXPECT_THAT(complaint({"--nccl-xml", scratch.write("tags.xml", tags)}), HasSubstr("too many"));
  EXPECT_THAT(complaint({"--nvlink-status", scratch.path("absent")}), HasSubstr("cannot read"));
  EXPECT_THAT(complaint({"--ranks", "0"}), HasSubstr("--ranks: '0'"));
}

}  // namespace
}  // namespace moebench::test
