#include "workload/model.hpp"

#include <map>
#include <numeric>

#include "base/units.hpp"
#include "helpers.hpp"

namespace moebench::test {
namespace {

using Loads = std::vector<double>;
using Sizes = std::vector<std::size_t>;

Sizes sizes_of(const Model& model) {
  return {model.hidden, model.experts, model.topk, model.gate.groups, model.gate.kept_groups};
}

Sizes widths_of(const Model& model) {
  return {model.feed_forward.intermediate, model.feed_forward.shared_experts};
}

TEST(Model, RealFilesGiveTheirShapes) {
  SKIP_WITHOUT_DATA();
  const std::map<std::string, Sizes> expected{
      {"DBRX-neuron-training-copy", {6144, 16, 4, 1, 1}},
      {"DeepSeek-V2-Lite", {2048, 64, 6, 1, 1}},
      {"DeepSeek-V3", {7168, 256, 8, 8, 4}},
      {"DeepSeek-V3.2", {7168, 256, 8, 8, 4}},
      {"DeepSeek-V4-Flash", {4096, 256, 6, 1, 1}},
      {"Kimi-K2-Instruct", {7168, 384, 8, 1, 1}},
      {"Kimi-K3", {3584, 896, 16, 1, 1}},
      {"Llama-4-Maverick-17B-128E-Instruct", {5120, 128, 1, 1, 1}},
      {"Llama-4-Scout-17B-16E-Instruct-FP8-dynamic", {5120, 16, 1, 1, 1}},
      {"MiMo-V2-Flash", {4096, 256, 8, 1, 1}},
      {"MiniMax-M2.5", {3072, 256, 8, 1, 1}},
      {"Mixtral-8x7B-v0.1", {4096, 8, 2, 1, 1}},
      {"NVIDIA-Nemotron-3-Super-120B-A12B-FP8", {1024, 512, 22, 1, 1}},
      {"Qwen3-235B-A22B", {4096, 128, 8, 1, 1}},
      {"Qwen3-30B-A3B", {2048, 128, 8, 1, 1}},
      {"Qwen3-Coder-480B-A35B-Instruct", {6144, 160, 8, 1, 1}},
      {"Qwen3-Next-80B-A3B", {2048, 512, 10, 1, 1}},
      {"gemma-4-26B-A4B", {2816, 128, 8, 1, 1}},
      {"gpt-oss-120b", {2880, 128, 4, 1, 1}},
      {"gpt-oss-20b", {2880, 32, 4, 1, 1}}};
  const auto load = [](const std::string& name) {
    return load_model(data_path("models/" + name + ".json").string());
  };
  for (const auto& [name, sizes] : expected) {
    EXPECT_EQ(sizes_of(load(name)), sizes) << name;
    EXPECT_EQ(load(name).warning, "");
  }
  EXPECT_THAT(refusal([&] { load("Qwen3-8B"); }), HasSubstr("dense"));
  for (const auto& [name, widths] :
       std::map<std::string, Sizes>{{"DBRX-neuron-training-copy", {10752, 0}},
                                    {"DeepSeek-V2-Lite", {1408, 2}},
                                    {"Kimi-K3", {3072, 4}},
                                    {"MiniMax-M2.5", {1536, 0}},
                                    {"NVIDIA-Nemotron-3-Super-120B-A12B-FP8", {2688, 8}},
                                    {"Qwen3-Next-80B-A3B", {512, 1}},
                                    {"gemma-4-26B-A4B", {704, 3}}}) {
    EXPECT_EQ(widths_of(load(name)), widths) << name;
  }

  const std::map<std::string, std::string> presets{
      {"deepseek-v3", "DeepSeek-V3"},
      {"kimi-k2", "Kimi-K2-Instruct"},
      {"qwen3-235b", "Qwen3-235B-A22B"},
      {"qwen3-30b", "Qwen3-30B-A3B"},
      {"mixtral-8x7b", "Mixtral-8x7B-v0.1"},
      {"gpt-oss-120b", "gpt-oss-120b"},
      {"llama4-maverick", "Llama-4-Maverick-17B-128E-Instruct"}};
  for (const auto& [preset, name] : presets) {
    EXPECT_EQ(sizes_of(load_model(preset)), expected.at(name)) << preset;
    EXPECT_EQ(widths_of(load_model(preset)), widths_of(load(name))) << preset;
  }
}

TEST(Model, AnExpertsWidthIsUnknownUnlessItIsOneNumber) {
  const Scratch scratch;
  const auto widths = [&](const std::string& width) {
    return widths_of(load_model(scratch.write(
        "model.json", R"({"hidden_size": 8, "num_experts": 4, "moe_k": 2, "intermediate_size": 99,
                          "num_shared_expert": [2, 2], "moe_intermediate_size": )" +
                          width + "}")));
  };
  EXPECT_THAT(widths("[16, 16]"), ElementsAre(16, 2));
  EXPECT_THAT(widths("null"), ElementsAre(99, 2));
  for (const char* width : {"[16, 32]", "[]", "-1", "\"wide\""})
    EXPECT_THAT(widths(width), ElementsAre(0, 0)) << width;
}

TEST(Model, CountsMoeLayersAndFindsTheFormatOfTheirWeights) {
  using enum WeightFormat;
  const Scratch scratch;
  const std::vector<std::tuple<std::string, std::size_t, WeightFormat>> cases{
      {R"("torch_dtype": "float32")", 12, fp32},
      {R"("first_k_dense_replace": 3, "quantization_config": {"quant_method": "fp8"})", 9, fp8},
      {R"("moe_layer_freq": [0, 1, 1], "expert_dtype": "fp4")", 2, mxfp4},
      {R"("interleave_moe_layer_step": 2, "quantization_config": {"quant_algo": "NVFP4"})", 6,
       nvfp4},
      {R"("mlp_only_layers": [0, 5], "quantization_config": {"bits": 4})", 10, int4},
      {R"("hybrid_override_pattern": "MEM*E", "quantization_config": {"config_groups":
          {"group_0": {"weights": {"type": "float", "num_bits": 8}}}})",
       2, fp8},
      {R"("first_k_dense_replace": 99, "quantization_config": {"config_groups": 7})", 0, bf16}};
  for (const auto& [keys, layers, format] : cases) {
    const Model model = load_model(scratch.write(
        "m.json", R"({"hidden_size": 8, "num_experts": 4, "moe_k": 2, "num_hidden_layers": 12, )" +
                      keys + "}"));
    EXPECT_EQ(model.feed_forward.layers, layers) << keys;
    EXPECT_EQ(model.feed_forward.format, format) << keys;
  }
}

TEST(Model, PresetsHaveTheLayersAndWeightsOfTheirFiles) {
  SKIP_WITHOUT_DATA();
  for (const auto& [preset, file] : {std::pair("deepseek-v3", "DeepSeek-V3"),
                                     {"kimi-k2", "Kimi-K2-Instruct"},
                                     {"qwen3-235b", "Qwen3-235B-A22B"},
                                     {"qwen3-30b", "Qwen3-30B-A3B"},
                                     {"mixtral-8x7b", "Mixtral-8x7B-v0.1"},
                                     {"gpt-oss-120b", "gpt-oss-120b"},
                                     {"llama4-maverick", "Llama-4-Maverick-17B-128E-Instruct"}}) {
    const FeedForward read =
        load_model(data_path(fmt::format("models/{}.json", file)).string()).feed_forward;
    EXPECT_EQ(load_model(preset).feed_forward.layers, read.layers) << preset;
    EXPECT_EQ(load_model(preset).feed_forward.format, read.format) << preset;
  }
}

TEST(Model, FindsTheLanguageModelInAnyEncodingOrFolder) {
  const std::string config = R"({"hidden_size": 11, "vision_config": {"num_experts": 3},
    "text_config": {"hidden_size": 96, "moe_latent_size": 48, "top_k": 50, "n_groups": 3,
      "n_routed_experts": null, "num_experts": 24, "num_experts_per_tok": 3.0,
      "n_group": 4, "topk_group": 2, "limit": [0, Infinity]}})";
  const Scratch scratch;
  for (const std::string& saved : {config, "\xef\xbb\xbf" + config, with_crlf(config),
                                   as_utf16(config), as_utf16(config, true)}) {
    scratch.write("tiny/config.json", saved);
    for (const char* path : {"tiny", "tiny/", "tiny/config.json"}) {
      const Model model = load_model(scratch.path(path));
      EXPECT_EQ(sizes_of(model), (Sizes{48, 24, 3, 4, 2}));
      EXPECT_EQ(model.name, "tiny");
    }
  }
}

TEST(Model, ReadsEachFamilysSpellings) {
  // The sizes, then an expert's width, the shared experts and the MoE layers.
  const std::map<std::string, Sizes> expected{
      {R"({"hidden_size": 1024, "num_hidden_layers": 4, "num_experts": [32], "n_group": false,
           "moe_topk": [4, 4, 4, 4], "num_shared_expert": [1, 1, 1, 1], "topk_group": null,
           "moe_intermediate_size": [0, 96, 96, 96], "moe_layer_num_skipped": 1})",
       {1024, 32, 4, 1, 1, 96, 1, 3}},
      {R"({"dim": 1024, "moe_inter_dim": 256, "n_routed_experts": 64, "n_shared_experts": 1,
           "n_activated_experts": 6, "n_expert_groups": 8, "n_limited_groups": 2, "n_layers": 9,
           "n_dense_layers": 2, "score_func": "sigmoid"})",
       {1024, 64, 6, 8, 2, 256, 1, 7}},
      {R"({"dim": 1024, "hidden_dim": 4096, "n_layers": 8, "vision_encoder": {"hidden_size": 640},
           "moe": {"expert_hidden_dim": 512, "num_expert_groups": 4, "num_experts": 32,
                   "num_expert_groups_per_tok": 2, "num_experts_per_tok": 4, "route_every_n": 2,
                   "num_shared_experts": 1, "expert_parallel": 1}})",
       {1024, 32, 4, 4, 2, 512, 1, 4}},
      {R"({"dim": 64, "hidden_dim": 224, "moe": {"num_experts": 8, "num_experts_per_tok": 2}})",
       {64, 8, 2, 1, 1, 224, 0, 0}},
      {R"({"dim": 64, "top_k": 50, "moe_args": {"num_experts": 8, "top_k": 3, "hidden_size": 16}})",
       {64, 8, 3, 1, 1, 16, 0, 0}},
      {R"({"hidden_size": 1024, "num_routed_experts": 48, "experts_top_k": 6})",
       {1024, 48, 6, 1, 1, 0, 0, 0}},
      {R"({"hidden_size": 64, "moe_hidden_size": 32, "moe_intermediate_size": 48,
           "num_moe_experts": 8, "moe_router_topk": 2, "moe_layers_enum": "3,4,5"})",
       {32, 8, 2, 1, 1, 48, 0, 3}},
      {R"({"model_type": "ernie4_5_moe_vl", "hidden_size": 64, "moe_num_experts": [8, 4],
           "moe_intermediate_size": [48, 16], "moe_k": 2, "num_hidden_layers": 9,
           "moe_layer_start_index": [1, 1], "moe_layer_end_index": [6, 5]})",
       {64, 8, 2, 1, 1, 48, 0, 6}}};
  const Scratch scratch;
  for (const auto& [text, sizes] : expected) {
    scratch.write("tiny/params.json", text);
    const Model model = load_model(scratch.path("tiny"));
    Sizes read = sizes_of(model);
    const FeedForward& experts = model.feed_forward;
    read.insert(read.end(), {experts.intermediate, experts.shared_experts, experts.layers});
    EXPECT_EQ(read, sizes) << text;
    EXPECT_EQ(model.name, "tiny");
    EXPECT_EQ(model.warning, "");
  }
}

TEST(Model, DeepSeeksOwnFilesDefaultToTheGateOfV2) {
  const Scratch scratch;
  const auto gate = [&](const std::string& more) {
    const std::string keys = R"({"dim": 8, "n_routed_experts": 8, "n_activated_experts": 2)";
    const Gate read = load_model(scratch.write("m.json", keys + more + "}")).gate;
    return fmt::format("{} {}", read.scoring, read.scored_experts);
  };
  EXPECT_EQ(gate(""), "softmax 1");
  EXPECT_EQ(gate(R"(, "score_func": "sigmoid")"), "sigmoid 2");
}

TEST(Model, TheOptionThatARefusalNamesIsEnough) {
  const Scratch scratch;
  const std::string whole = R"("hidden_size": 8, "num_experts": 4, "moe_k": 2, )";
  const std::map<std::string, Words> fixes{
      {R"("num_experts": 4, "moe_k": 2)", {"--hidden", "8"}},
      {whole + R"("moe_latent_size": "small")", {"--hidden", "8"}},
      {R"("hidden_size": 8, "moe_k": 2)", {"--experts", "4"}},
      {R"("hidden_size": 8, "num_experts": [4, 6], "moe_k": 2)", {"--experts", "4"}},
      {R"("hidden_size": 8, "num_experts": 4)", {"--topk", "2"}},
      {R"("hidden_size": 8, "num_experts": 4, "moe_topk": [1, 3])", {"--topk", "2"}},
      {R"("hidden_size": 8)", {"--experts", "4", "--topk", "2"}},
      {whole + R"("n_group": 2, "topk_group": 3)", {"--routing", "uniform"}},
      {whole + R"("zero_expert_num": -1)", {"--dropped", "10"}}};
  for (const auto& [keys, fix] : fixes) {
    const Words model{"--model", scratch.write("m.json", "{" + keys + "}")};
    EXPECT_THAT(refusal_of(model), HasSubstr("add " + fix[0]));
    const MoeShape shape = workloads(model + fix)[0].shape;
    EXPECT_EQ((Sizes{shape.hidden, shape.experts, shape.topk}), (Sizes{8, 4, 2})) << keys;
  }
}

TEST(Model, UnknownKeysAboutExpertsAreWarnedOf) {
  const Scratch scratch;
  const std::string file = scratch.write("m.json", R"({"hidden_size": 8, "num_experts": 4,
    "moe_k": 2, "use_expert_bias": true, "spare_experts": 0, "moe_eps": 0.1, "use_moe": true,
    "copy_expert_num": 3, "vision_config": {"image_experts": 2},
    "moe": {"fan_out": 2}})");
  EXPECT_THAT(warnings_of({"--model", file}),
              HasSubstr("ignored: fan_out (line 4), copy_expert_num (line 3);"));
}

TEST(Model, SelectionsOfIdentityExpertsDoNotTravel) {
  const Scratch scratch;
  const Words model{"--tokens", "4096", "--model", scratch.write("m.json", R"({"hidden_size": 8,
    "n_routed_experts": 64, "zero_expert_num": 32, "zero_expert_type": "identity", "moe_topk": 6})")};
  const auto travelling = [&](const Words& more) {
    const Loads loads = slot_loads(workloads(model + more).back(), 8);
    return std::reduce(loads.begin(), loads.end()) / (8 * 4096);
  };
  const auto counts = [&](int routed, int identity) {
    Words row(routed, "1");
    row.resize(routed + identity, "2");
    return Words{"--routing", scratch.write("r.json", "[" + join(row, ",") + "]")};
  };
  EXPECT_EQ(workloads(model)[0].routing, "uniform identity=32");
  EXPECT_EQ(warnings_of(model), "");
  EXPECT_NEAR(travelling({}), 4, 0.03);
  EXPECT_NEAR(travelling({"--routing", "skew:2", "--redundant-experts", "8"}), 4, 0.03);
  EXPECT_NEAR(travelling({"--experts", "16"}), 4, 0.03);
  EXPECT_NEAR(travelling({"--dropped", "10"}), 5.4, 0.03);
  EXPECT_NEAR(travelling(counts(64, 0)), 4, 0.03);
  EXPECT_NEAR(travelling(counts(64, 32)), 3, 0.03);
  EXPECT_THAT(refusal_of(model + counts(64, 8)), HasSubstr("64 and 32 identity experts"));
  const std::string trace = scratch.write("r.jsonl", R"({"topk_ids": [0, 63, 64, 95, 7, 8]})");
  EXPECT_EQ(travelling({"--routing", trace}), 4);
}

TEST(Model, BadFilesAreRefusedWithTheCause) {
  const Scratch scratch;
  const std::map<std::string, std::string> causes{
      {R"({"hidden_size": 8})", "dense"},
      {R"({"hidden_size": 8, "num_experts": null, "num_experts_per_tok": null})", "dense"},
      {R"({"hidden_size": 8, "num_local_experts": 0, "num_experts_per_tok": 0})", "dense"},
      {R"({"hidden_size": 8, "total_experts": 4})", "does not give the expert count"},
      {R"({"hidden_size": 8, "num_experts": 4, "top_k": 2})", "does not give top-k"},
      {R"({"hidden_size": 8, "num_experts": 4, "moe_top_k": 5})", "moe_top_k is 5"},
      {R"({"hidden_size": 8, "num_experts": 1e30})", "num_experts is 1e+30"},
      {"{\n\"hidden_size\": -8}", "line 2: hidden_size is -8"},
      {"{\n\"hidden_size\": 8,\n}", "line 3: broken JSON"},
      {"[1, 2]", "does not give the hidden size"},
      {std::string(65, '['), "over 64 deep"},
      {"{}" + std::string(16 * mib, ' '), "16 MiB"}};
  for (const auto& [text, cause] : causes) {
    EXPECT_THAT(refusal_of({"--model", scratch.write("m.json", text)}),
                AllOf(HasSubstr("m.json"), HasSubstr(cause)));
  }
  EXPECT_THAT(refusal_of({"--model", "deepseek"}), HasSubstr("deepseek-v3, kimi-k2"));
  EXPECT_THAT(refusal_of({"--model", scratch.path()}),
              HasSubstr("cannot read " + scratch.path("config.json")));
}

TEST(Workloads, ListsMultiplyAndOverrideTheModel) {
  const auto all = workloads(
      {"--model", "OLMoE", "--hidden", "64,96", "--topk", "1,2", "--dtype", "fp8,half,fp16"});
  ASSERT_EQ(all.size(), 16);
  EXPECT_EQ(all.back().model, "olmoe");
  EXPECT_EQ(all.back().tokens, 4096);
  EXPECT_EQ(all.back().shape.hidden, 96);
  EXPECT_EQ(all.back().shape.experts, 64);
  EXPECT_EQ(all.back().shape.topk, 2);
  EXPECT_EQ(all.back().shape.dtype, Dtype::fp16);
}

TEST(Workloads, TheGateIsTheDefaultWhileTheGroupsHold) {
  EXPECT_EQ(workloads({})[0].routing, "gate");
  EXPECT_EQ(workloads({"--experts", "64"})[0].routing, "gate");
  EXPECT_EQ(workloads({"--model", "kimi-k2"})[0].routing, "uniform");
  EXPECT_EQ(workloads({"--experts", "60"})[0].routing, "uniform");
  EXPECT_EQ(workloads({"--experts", "8"})[0].routing, "uniform");
  const Workload custom = workloads({"--hidden", "8", "--experts", "64", "--topk", "2"})[0];
  EXPECT_EQ(custom.routing, "uniform");
  EXPECT_EQ(custom.model, "custom");
  EXPECT_THAT(refusal_of({"--experts", "60", "--routing", "gate"}), HasSubstr("4 of 8"));
}

TEST(Workloads, BadSizesNameTheirOption) {
  const std::vector<Words> bad{
      {"--tokens", "0"},        {"--tokens", "-4"},        {"--tokens", "256M"},
      {"--hidden", "0"},        {"--hidden", "17M"},       {"--experts", "1G"},
      {"--experts", "4"},       {"--topk", "257"},         {"--topk", "1025"},
      {"--dtype", "fp64"},      {"--dtype", "fp4"},        {"--dropped", "100"},
      {"--dropped", "x"},       {"--uneven-tokens", "-1"}, {"--empty-ranks", "8"},
      {"--empty-ranks", "0-7"}, {"--empty-ranks", "-1"},   {"--routing", "random"}};
  for (const Words& words : bad) EXPECT_THAT(refusal_of(words), HasSubstr(words[0])) << words[1];
}

}  // namespace
}  // namespace moebench::test
