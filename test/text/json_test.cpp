#include "text/json.hpp"

#include "support/fixtures.hpp"
#include "text/table.hpp"

namespace moebench::test {
namespace {

TEST(Json, ValuesKnowTheirLines) {
  const JsonDocument document(
      "\n{\"z\": 1\n,\n\"b\": [0, 0, 0], \"b\": [\n2.5,\n\"x\", [true,\n{}], 7],\n\"c\": null}",
      "f");
  const Json& root = document.root();
  const Json& list = root.at("b");
  std::vector<std::size_t> lines;
  for (const Json* value : {&root, &root.at("z"), &list, &list[0], &list[1], &list[2], &list[2][0],
                            &list[2][1], &list[3], &root.at("c")})
    lines.push_back(document.line_of(*value));
  EXPECT_THAT(lines, ElementsAre(2, 2, 4, 5, 6, 6, 6, 7, 7, 8));
  const JsonDocument record("[7]", "f", 40);
  EXPECT_EQ(record.line_of(record.root()[0]), 40);
}

TEST(Json, TheWrongKindGivesNothing) {
  const Json root = Json::parse(R"({"a": 8.0, "b": "2.5", "c": null, "d": [true]})");
  EXPECT_EQ(json_integer(root.at("a")), 8);
  EXPECT_EQ(json_number(root.at("b")), 2.5);
  EXPECT_EQ(json_integer(root.at("b")), std::nullopt);
  EXPECT_EQ(json_number(root.at("d")[0]), std::nullopt);
  EXPECT_EQ(json_member(root, {"x", "c", "b", "a"}), &root.at("b"));
  EXPECT_EQ(json_member(root.at("d"), {"a"}), nullptr);
}

TEST(Json, TakesPythonsBareWordsOutsideStrings) {
  const JsonDocument document(R"([Infinity, null, "a\"NaN", "\\", -Infinity, NaN])", "f");
  std::vector<std::string> texts;
  for (const Json& item : document.root()) {
    texts.push_back(json_text(item));
    EXPECT_EQ(json_number(item), std::nullopt);
  }
  EXPECT_THAT(texts, ElementsAre("inf", "null", "a\"NaN", "\\", "-inf", "nan"));
}

std::string json_refusal(const std::string& text) {
  return refusal([&] { const JsonDocument document(text, "f.json"); });
}

TEST(Json, BrokenTextIsRefusedWithItsLine) {
  for (const char* text :
       {"{\n\"a\": NaN,\n\"b\" 2}", "[\n1,\n]", "{}\n\nx", "[\n\n1e999]", "[\n\n1"}) {
    EXPECT_THAT(json_refusal(text), HasSubstr("f.json, line 3: broken JSON"));
  }
  EXPECT_THAT(json_refusal(" \n"), HasSubstr("empty"));
}

TEST(Json, DepthIsLimited) {
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '[') + "1" + std::string(depth, ']');
  };
  EXPECT_TRUE(is_json(nested(64)));
  EXPECT_THAT(json_refusal("\n" + nested(65)), HasSubstr("line 2: JSON nested over 64 deep"));
  EXPECT_FALSE(is_json(nested(1000000)));
}

TEST(Json, TheValuesOfADocumentAreLimited) {
  std::string text = "[";
  for (int i = 0; i < 1'000'000; ++i) text += "0,";
  EXPECT_THAT(json_refusal(text + "0]"), HasSubstr("over the limit of 1000000 values"));
}

TEST(Json, AnyTextCanBeQuoted) {
  EXPECT_EQ(quote_json("a \"b\"\\\n\u00e9"), "\"a \\\"b\\\"\\\\\\n\u00e9\"");
  EXPECT_EQ(quote_json("\xff"), "\"\ufffd\"");
}

}  // namespace
}  // namespace moebench::test
