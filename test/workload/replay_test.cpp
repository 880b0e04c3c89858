#include "workload/router.hpp"

#include <sys/resource.h>

#include <map>
#include <set>

#include "base/files.hpp"
#include "base/units.hpp"
#include "helpers.hpp"
#include "text/json.hpp"
#include "workload/balance.hpp"

namespace moebench::test {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;
using Loads = std::vector<double>;

class RoutingFiles : public ::testing::Test {
 protected:
  /// Top-2 of 4 experts.
  Words words_for(std::string_view content, const Words& more = {}) const {
    return Words{"--experts", "4",    "--topk",    "2",
                 "--tokens",  "6000", "--routing", scratch_.write("r.txt", content)} +
           more;
  }
  Workload load(std::string_view content, const Words& more = {}) const {
    return workloads(words_for(content, more), nodes_of(2)).back();
  }
  /// Each expert's selections for a token.
  static Loads chances(const Workload& workload) {
    Loads loads = slot_loads(workload, 2, 4);
    for (double& load : loads) load /= 8 * static_cast<double>(workload.tokens);
    return loads;
  }

 private:
  Scratch scratch_;
};

TEST_F(RoutingFiles, EveryFormOfCountsGivesTheSameIds) {
  const Words pick{"--layer", "1"};
  const Workload clean = load("layer,e0,e1,e2,e3\n0,1,1,1,1\n1,4.5,3,2.5,0\n", pick);
  EXPECT_EQ(clean.routing, "r.txt layer=1");
  EXPECT_THAT(chances(clean), Pointwise(DoubleNear(0.01), Loads{0.9, 0.6, 0.5, 0}));
  const Words forms{
      as_utf16(with_crlf("Tokens;;\n\nLayer;E0;E1;E2;E3\n1;4,5;3;2,5;0\nTotal;4,5;3;2,5;0")),
      "Expert counts\nExpert 3\tExpert 0\tExpert 1\tExpert 2\n1\t1\t1\t1\n\n0\t4.5\t3\t2.5\n",
      ",0,1,2,3\n0,0,0,0,0\n1,4.5,3,2.5,0\n",
      "Tokens per expert\nlayer,expert,count\n1,2,2.5\n0,3,9\n1,0,4.5\n1,1,3\n",
      R"({"rank": 0, "logical_count": [[0, 0, 0, 0], [4.5, 3.0, 2.5, 0]], "rate": NaN})",
      R"({"logical_count": [[[0, 0, 0, 0], [4, 1, 2, 0]], [[0, 0, 0, 0], [0.5, 2, 0.5, 0]]]})",
      "[[1, 1, 1, 1],\n [4.5, 3, 2.5, 0]]",
      "{\"layer\": 1, \"load\": [4.5, 3, 2.5, 0]}\n{\"layer\": 0, \"load\": [1, 1, 1, 1]}\n"};
  for (const std::string& form : forms) {
    EXPECT_EQ(load(form, pick).route(1, 2), clean.route(1, 2)) << form;
  }
}

TEST_F(RoutingFiles, EveryFormOfATraceReplaysItsTokensAndLoads) {
  const Workload clean = load("id0,id1\n0,1\n3,0\n2,-1\n");
  EXPECT_EQ(clean.routing, "r.txt");
  EXPECT_THAT(slot_loads(clean, 2), ElementsAre(8000, 4000, 4000, 4000));
  const auto ids = clean.route(0, 0);
  std::set<std::pair<int, int>> tokens;
  for (std::size_t at = 0; at < ids.size(); at += 2) tokens.emplace(ids[at], ids[at + 1]);
  EXPECT_EQ(tokens, (std::set<std::pair<int, int>>{{0, 1}, {3, 0}, {2, -1}}));
  const Words forms{"Token;ID0;ID1;W0;W1\n0;0;1;0,5;0,5\n1;3,0;0;0,9;0,1\n\n2;2;-1;1;0\n",
                    "{\"type\": \"meta\"}\n{\"topk_ids\": [0, 1], \"topk_weights\": [0.5, NaN]}\n\n"
                    "{\"topk_ids\": [[3, 0], [2, -1]]}",
                    R"([{"topk_ids": [0, 1]}, {"topk_ids": [3, 0]}, {"topk_ids": [2, -1]}])"};
  for (const std::string& form : forms) EXPECT_EQ(load(form).route(0, 0), ids) << form;
}

TEST_F(RoutingFiles, CountsWithThousandsMarksAreWhole) {
  for (const char* form :
       {"expert\tcount\n0\t1.400\n1\t900\n2\t800\n3\t700\n", "e0;e1;e2;e3\n1,400;900;800;700\n"}) {
    EXPECT_EQ(load(form).route(1, 2), load("e0,e1,e2,e3\n1400,900,800,700\n").route(1, 2)) << form;
  }
}

TEST_F(RoutingFiles, ASmallBatchSamplesAllOfASortedTrace) {
  std::string text = "layer,domain,id0,id1\n";
  for (int i = 0; i < 100000; ++i) text += i < 75000 ? "5,web,0,1\n" : "5,code,2,3\n6,web,1,2\n";
  const Workload mixed = load(text, {"--layer", "5", "--tokens", "100"});
  EXPECT_THAT(rank_loads(slot_loads(mixed, 2), 2), Pointwise(DoubleNear(12), Loads{300, 100}));
  EXPECT_NE(mixed.route(0, 0), mixed.route(0, 1));
  const Workload code = load(text, {"--select", "domain=code"});
  EXPECT_THAT(chances(code), ElementsAre(0, 0, 1, 1));
}

TEST_F(RoutingFiles, LayersAndLabelsAreSelected) {
  const std::string text =
      "domain,layer,e0,e1,e2,e3\nweb,3,5,0,1,4\nweb,7,4,3,2,1\nweb,8,0,0,0,0\nCode,3,4,4,1,1\n";
  EXPECT_EQ(load(text, {"--layer", "7"}).routing, "r.txt layer=7");
  EXPECT_EQ(load(text, {"--select", "Domain=code"}).routing, "r.txt layer=3 domain=code");
  EXPECT_EQ(load(text, {"--layer", "worst", "--select", "domain=web"}).routing,
            "r.txt layer=7 domain=web");
  EXPECT_EQ(load(text, {"--layer", "worst"}).routing, "r.txt layer=3 domain=code");
  const std::map<Words, std::string> causes{
      {{}, "line 2 and line 3: the selection is ambiguous"},
      {{"--layer", "3"}, "add --select domain=VALUE (one of code, web)"},
      {{"--select", "domain=web"}, "add --layer N (one of 3,7-8)"},
      {{"--layer", "4"}, "no layer 4"},
      {{"--layer", "8"}, "line 4: the layer's counts are all zero"},
      {{"--layer", "last"}, "--layer: 'last'"},
      {{"--select", "domain=law"}, "no row has domain=law"},
      {{"--select", "topic=web"}, "line 1: there is no label 'topic'"},
      {{"--select", "web"}, "COLUMN=VALUE"},
      {{"--select", "domain=web,domain=code"}, "twice"}};
  for (const auto& [words, cause] : causes) {
    EXPECT_THAT(refusal_of(words_for(text, words)), HasSubstr(cause));
  }
  EXPECT_THAT(refusal_of({"--layer", "1"}), HasSubstr("add --routing FILE"));
}

TEST_F(RoutingFiles, TheLayerMayHaveAnyOfItsNames) {
  for (const std::string name :
       {"layer_num", "Layer No.", "Layer #", "moe_layer_idx", "LayerName", "block", "il"}) {
    const std::string record = "{\"" + name + "\": ";
    for (const std::string& text :
         {name + ",id0,id1\n4,0,1\n7,2,3\n",
          name + ",expert,count\nL4,0,1\nL4,1,1\nL7,2,1\nL7,3,1\n",
          name + ",e0,e1,e2,e3\nmodel.layers.7.mlp,0,0,1,1\nmodel.layers.4.mlp,1,1,0,0\n",
          fmt::format("{0}4, \"topk_ids\": [0, 1]}}\n{0}7, \"topk_ids\": [2, 3]}}\n", record)}) {
      EXPECT_THAT(chances(load(text, {"--layer", "7"})), ElementsAre(0, 0, 1, 1)) << text;
      EXPECT_THAT(load(text, {"--layer", "worst"}).routing, HasSubstr("layer=")) << text;
    }
  }
  const std::string trace = "layer_num,block,id0,id1\n0,0,0,1\n1,0,2,3\n1,1,2,3\n";
  EXPECT_THAT(refusal_of(words_for(trace)), HasSubstr("add --layer N (one of 0-1)"));
  EXPECT_THAT(chances(load(trace, {"--select", "layer_num=1"})), ElementsAre(0, 0, 1, 1));
}

TEST_F(RoutingFiles, ALayerCannotBeChosenWhereThereAreNone) {
  for (const char* text : {"stage,id0,id1\n0,0,1\n1,2,3\n", "expert,count\n0,1\n3,1\n",
                           R"({"num_layers": 2, "topk_ids": [0, 3]})"}) {
    for (const char* layer : {"0", "1", "worst", "all"}) {
      EXPECT_THAT(refusal_of(words_for(text, {"--layer", layer})),
                  HasSubstr("nothing numbers the layers"));
    }
  }
}

TEST_F(RoutingFiles, ASmallerModelsFileIsRefusedInEveryLayout) {
  std::string wide = "e0";
  std::string complete = "expert,count\n";
  std::string sparse = complete;
  std::string trace;
  for (int expert = 0; expert < 64; ++expert) {
    if (expert > 0) wide += fmt::format(",e{}", expert);
    complete += fmt::format("{},5\n", expert);
    if (expert % 3 == 0) sparse += fmt::format("{},5\n", expert);
    if (expert < 57) trace += fmt::format("{{\"topk_ids\": [0,1,2,3,4,5,6,{}]}}\n", expert + 7);
  }
  const std::string row = join(Words(64, "5"), ",");
  const auto on_qwen = [&](const std::string& text) {
    return Words{"--model", "qwen3-30b", "--routing", words_for(text).back()};
  };
  for (const std::string& text :
       {fmt::format("{}\n{}", wide, row), fmt::format("[{}]", row), complete, sparse}) {
    EXPECT_THAT(refusal_of(on_qwen(text)),
                HasSubstr("has counts for 64 experts, but qwen3-30b is set to top-8 of 128"));
  }
  EXPECT_EQ(warnings_of(on_qwen(complete + "127,0\n")), "");
  EXPECT_EQ(warnings_of(on_qwen(sparse + "121,3\n")), "");
  EXPECT_THAT(refusal_of(on_qwen(trace)), HasSubstr("add --experts 128"));
  EXPECT_THAT(warnings_of(on_qwen(trace) + Words{"--experts", "128"}),
              HasSubstr("line 57: the largest expert id is 63"));
}

TEST_F(RoutingFiles, TheMembersOfARecordMayComeInAnyOrder) {
  const std::string text = R"([
    {"weight": [-1, {}], "load": 2, "logical_count": [1, 1, 0, 0], "domain": "web", "layer": 3},
    {"logical_count": [0, 0, 1, 1], "more": {"load": [1]}, "load": [1], "layer": 3, "domain": "law"}])";
  EXPECT_THAT(chances(load(text, {"--select", "domain=web"})), ElementsAre(1, 1, 0, 0));
  EXPECT_THAT(chances(load(text, {"--select", "domain=law"})), ElementsAre(0, 0, 1, 1));
}

TEST_F(RoutingFiles, JsonCountsNeedAFewTimesTheirSizeInMemory) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer keeps freed memory";
#endif
  const auto peak_bytes = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<std::size_t>(usage.ru_maxrss) * 1024;
  };
  std::string text = "[";
  while (text.size() < 10 * mib) text += "[[1,1,1,1],[0,3,3,0]],\n";
  const Words words = words_for(text + "[[1,1,1,1],[0,3,3,0]]]", {"--layer", "1"});
  const std::size_t before = peak_bytes();
  EXPECT_THAT(chances(workloads(words, nodes_of(2)).back()), ElementsAre(0, 1, 1, 0));
  EXPECT_LT(peak_bytes() - before, 5 * text.size());
}

TEST_F(RoutingFiles, FaultsNameTheFileLineAndCause) {
  const std::map<std::string, std::string> causes{
      {"e0,e1,e2,e3\n1,-2,3,4\n", "line 2: expert 1 has the negative count -2"},
      {"e0,e1,e2,e3\n1e308,1e308,3,4\n", "line 2: expert 0 has the implausible count"},
      {"e0,e1,e2\n1,2,3\n", "line 2: the file has counts for 3 experts"},
      {"e0,e1,e3,e4\n1,2,3,4\n", "line 1: there is a column e3 but none numbered 2"},
      {"e0,e1,e2,e3\n0,9,0,0\n", "line 2: only 1 of the counts"},
      {"layer,e0,e1,e2,e3\n1,1,1,1,1\n1,2,2,2,2\n",
       "line 2 and line 3: the selection is ambiguous"},
      {"0,1\n2,3\n", "line 1: found no header row"},
      {"id0,id1\n0,1\n4,1\n9,1\n", "line 3: the expert id 4 is out of range"},
      {"id0,id1\n0,-2\n", "line 2: the expert id -2 is out of range"},
      {"id0,id1\n0,4294967297\n", "line 2: the expert id 4294967297 is out of range"},
      {"id0,id1\n0,1.5\n", "line 2: '1.5' in column id1 is not a whole number"},
      {"id0,id1\n1,1\n", "line 2: the token has expert 1 twice"},
      {"id0,id1\n-1,-1\n", "line 2: the layer's counts are all zero"},
      {"id0,id1,id2\n0,1,2\n", "line 2: the trace is top-3"},
      {"layer,id0,id1\n0,0,1\n1,0,1\n", "line 2 and line 3: the selection is ambiguous"},
      {"{\"topk_ids\": [0, 1]}\n{\"topk_ids\": [0]}\n", "line 2: the token has 1 id"},
      {"{\"topk_ids\": [0, 1]}\n{\"ids\": [0, 1]}\n", "line 2: found neither"},
      {"{\"topk_ids\": [0, 1]}\n\n{\"topk_ids\": [0,", "line 3: broken JSON"},
      {"{\"load\": [1,\n[1], 1, 1]}", "line 2: found '[...]' in place of a count"},
      {"[[1, 1, 1, 1],\n1]", "line 2: found '1' in place of a list of counts"},
      {"[[[1, 1]],\n[[1, 1], [1, 1]]]", "line 2: found '[...]' in place of 1 layer"},
      {"[" + join(Words(65537, "1"), ",") + "]", "line 1: a list is over the limit of 65536"},
      {"{\"hidden_size\": 8}", "line 1: found neither"},
      {"{\"logical_count\": [[1, 1, 1, 1],\n[1, -1, 1, 1]]}", "line 2: found '-1'"},
      {"{\"logical_count\": [[1, 1, 1, 1],\n[1, 1, 1]]}", "line 2: a layer has 3 counts"}};
  for (const auto& [text, cause] : causes) {
    EXPECT_THAT(refusal_of(words_for(text)), HasSubstr("r.txt, " + cause));
  }
}

TEST_F(RoutingFiles, WithoutAModelTheMessageSaysWhatToPass) {
  const auto with_defaults = [&](std::string_view text) {
    return refusal_of({"--routing", words_for(text).back()});
  };
  EXPECT_THAT(with_defaults("[1, 2, 3, 4, 5, 6, 7, 8]"),
              AllOf(HasSubstr("--model mixtral-8x7b"), HasSubstr("--experts 8 --topk K")));
  EXPECT_THAT(with_defaults(R"({"topk_ids": [0, 1, 2, 3, 4, 5, 6, 63]})"),
              AllOf(HasSubstr("--model olmoe"), HasSubstr("--experts 64 --topk 8")));
}

TEST_F(RoutingFiles, ACountThatNoRoutingCanGiveIsCappedAndSaidSo) {
  const Workload workload = load("e0,e1,e2,e3\n90,5,3,2\n");
  EXPECT_EQ(workload.routing, "r.txt layer=0 capped");
  EXPECT_THAT(chances(workload), Pointwise(DoubleNear(0.01), Loads{1, 0.5, 0.3, 0.2}));
}

TEST(Replay, FlatCountsMeetAsManyRanksAsUniformRouting) {
  constexpr std::size_t tokens = 100000;
  std::vector<std::int32_t> ids(tokens * 8);
  chance_router(Loads(256, 8.0 / 256), 8)->fill(ids, {});
  const auto traffic = count_traffic(ids, {.experts = 256, .topk = 8}, nodes_of(8));
  for (const std::size_t count : traffic.tokens_to_rank) {
    EXPECT_NEAR(static_cast<double>(count) / tokens, 5.29 / 8, 0.01);
  }
}

TEST(Replay, RealCountsKeepTheirSkew) {
  SKIP_WITHOUT_DATA();
  const Loads loads = slot_loads(
      workloads({"--model", "olmoe", "--tokens", "16K", "--layer", "0", "--select", "domain=arxiv",
                 "--routing", data_path("routing/olmoe-1b-7b_expert_counts.csv")})[0],
      8);
  EXPECT_NEAR(skew(loads), 7.81, 0.02);
  EXPECT_NEAR(skew(rank_loads(loads, 8)), 1.85, 0.01);
}

TEST(Skew, GivesTheRankSkewAskedFor) {
  for (const auto& [ratio, experts, ranks] : std::vector<std::tuple<double, int, std::size_t>>{
           {1, 60, 7}, {1.5, 60, 7}, {7, 60, 7}, {2.5, 256, 32}, {2, 8, 16}, {1, 8, 1}}) {
    const Workload workload = workloads({"--routing", fmt::format("skew:{}", ratio), "--experts",
                                         std::to_string(experts), "--tokens", "8K"},
                                        nodes_of(ranks))[0];
    EXPECT_NEAR(skew(rank_loads(slot_loads(workload, ranks), ranks)), ratio, 0.015) << experts;
  }
  EXPECT_THAT(refusal_of({"--routing", "skew:5", "--model", "mixtral-8x7b"}),
              HasSubstr("from 1.00 to 4.00"));
  EXPECT_THAT(refusal_of({"--routing", "skew:1.5"}, 512), HasSubstr("from 2.00 to 64.00"));
  for (const char* bad : {"skew:0.5", "skew:", "skew:nan"}) {
    EXPECT_THAT(refusal_of({"--routing", bad}), HasSubstr("skew:1.5"));
  }
}

/// The busiest rank's load, where copies share their expert's load equally.
double peak_load(const Loads& loads, const Replicas& replicas, std::size_t slots,
                 std::size_t ranks) {
  Loads by_slot(slots, -1);
  for (std::size_t expert = 0; expert < loads.size(); ++expert) {
    EXPECT_FALSE(replicas[expert].empty());
    for (const std::int32_t slot : replicas[expert]) {
      EXPECT_EQ(by_slot.at(slot), -1) << "a slot holds two experts";
      by_slot[slot] = loads[expert] / static_cast<double>(replicas[expert].size());
    }
  }
  EXPECT_THAT(by_slot, Not(::testing::Contains(-1)));
  const Loads by_rank = rank_loads(by_slot, ranks);
  return *std::max_element(by_rank.begin(), by_rank.end());
}

TEST(Balance, IsAtLeastAsGoodAsThePublishedExamples) {
  SKIP_WITHOUT_DATA();
  const Json deepseek =
      Json::parse(read_bytes(data_path("routing/eplb_deepseek_example.json"), mib));
  for (const std::size_t layer : {0, 1}) {
    const Loads loads = deepseek.at("weight").at(layer).get<Loads>();
    Replicas published(12);
    std::int32_t slot = 0;
    for (const Json& expert : deepseek.at("expected_phy2log").at(layer)) {
      published[expert.get<std::size_t>()].push_back(slot++);
    }
    for (const std::size_t groups : {1, 4}) {
      EXPECT_LE(peak_load(loads, balance_experts(loads, 4, nodes_of(8, 4), groups), 16, 8),
                peak_load(loads, published, 16, 8));
    }
  }
  const Json nvidia =
      Json::parse(read_bytes(data_path("routing/eplb_tensorrt_llm_example.json"), mib));
  const Loads loads = nvidia.at("load").get<Loads>();
  EXPECT_LE(peak_load(loads, balance_experts(loads, 4, nodes_of(4), 1), 12, 4),
            nvidia.at("expected_rank_load_rounded").get<Loads>()[0] + 1e-9);
}

TEST(Balance, CopiesTheHottestAndSwapsWhereGreedFails) {
  const Loads hot{12, 2, 2, 2};
  EXPECT_EQ(balance_experts(hot, 2, nodes_of(3), 1)[0].size(), 3);
  EXPECT_EQ(peak_load(hot, balance_experts(hot, 2, nodes_of(3), 1), 6, 3), 6);
  // Heaviest first gives 8 + 5 + 4 and 7 + 6 + 0.
  const Loads awkward{8, 7, 6, 5, 4, 0};
  EXPECT_EQ(peak_load(awkward, balance_experts(awkward, 0, nodes_of(2), 1), 6, 2), 15);
  EXPECT_EQ(peak_load(hot, balance_experts(hot, 2, nodes_of(9, 4), 1), 6, 9), 4);
}

TEST(Balance, KeepsEachGroupInOneNode) {
  const std::vector<int> node_of{0, 1, 0, 1};
  const Loads loads{9, 1, 8, 2, 1, 1, 3, 1};
  const Replicas replicas = balance_experts(loads, 4, node_of, 4);
  EXPECT_LE(peak_load(loads, replicas, 12, 4), 7.5);
  std::set<std::pair<std::size_t, int>> homes;
  for (std::size_t expert = 0; expert < loads.size(); ++expert) {
    for (const std::int32_t slot : replicas[expert]) homes.emplace(expert / 2, node_of[slot / 3]);
  }
  EXPECT_EQ(homes.size(), 4);
}

TEST(Balance, AWorkloadComesBeforeAndAfterWithTheSameExperts) {
  const auto pair = workloads({"--model", "olmoe", "--routing", "skew:3", "--tokens", "4096",
                               "--redundant-experts", "13", "--dropped", "10"});
  ASSERT_EQ(pair.size(), 2);
  EXPECT_EQ(pair[0].redundant_experts, 0);
  EXPECT_EQ(pair[1].redundant_experts, 13);
  EXPECT_EQ(pair[1].shape.experts, 77);
  EXPECT_EQ(pair[1].model_experts, 64);
  EXPECT_NEAR(skew(rank_loads(slot_loads(pair[0], 8), 8)), 3, 0.03);
  EXPECT_LT(skew(rank_loads(slot_loads(pair[1], 8), 8)), 1.05);
  const auto experts = pair[0].route(2, 1);
  const auto slots = pair[1].route(2, 1);
  std::map<int, int> expert_in_slot{{-1, -1}};
  for (std::size_t i = 0; i < slots.size(); ++i) {
    ASSERT_EQ(expert_in_slot.emplace(slots[i], experts[i]).first->second, experts[i]);
  }
  EXPECT_EQ(expert_in_slot.size(), 1 + 77);
}

}  // namespace
}  // namespace moebench::test
