#include "text/json.hpp"

#include <cmath>

#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

TEST(Json, ValuesKnowTheirLines) {
  const Json root = parse_json("{\"a\": 1\n,\n\"b\": [\n2.5,\n\"x\", true],\n\"c\": null}", "f");
  EXPECT_EQ(root.find("a")->line, 1);
  EXPECT_EQ(root.find("a")->integer(), 1);
  EXPECT_EQ(root.find("b")->line, 3);
  const auto items = root.find("b")->items();
  ASSERT_EQ(items.size(), 3);
  EXPECT_EQ(items[0].line, 4);
  EXPECT_EQ(items[0].number(), 2.5);
  EXPECT_EQ(items[0].integer(), std::nullopt);
  EXPECT_EQ(items[1].text(), "x");
  EXPECT_EQ(items[2].number(), std::nullopt);
  EXPECT_EQ(root.find("c"), nullptr);
  EXPECT_EQ(parse_json("[7]", "f", 40).items()[0].line, 40);
}

TEST(Json, TakesPythonsBareWordsOutsideStrings) {
  const Json root = parse_json(R"([Infinity, null, "a\"NaN", -Infinity, NaN])", "f");
  const auto items = root.items();
  ASSERT_EQ(items.size(), 5);
  EXPECT_EQ(std::get<double>(items[0].value), INFINITY);
  EXPECT_TRUE(items[1].is_null());
  EXPECT_EQ(items[2].text(), "a\"NaN");
  EXPECT_EQ(std::get<double>(items[3].value), -INFINITY);
  EXPECT_TRUE(std::isnan(std::get<double>(items[4].value)));
  EXPECT_EQ(items[4].number(), std::nullopt);
}

TEST(Json, BrokenTextIsRefusedWithItsLine) {
  for (const char* text :
       {"{\n\"a\": NaN,\n\"b\" 2}", "[\n1,\n]", "{}\n\nx", "[\n\n1e999]", "[\n\n1"}) {
    EXPECT_THAT(refusal([&] { parse_json(text, "f.json"); }),
                HasSubstr("f.json, line 3: broken JSON"));
  }
  EXPECT_THAT(refusal([] { parse_json(" \n", "f.json"); }), HasSubstr("empty"));
}

TEST(Json, DepthAndSizeAreLimited) {
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_TRUE(is_json(nested(64)));
  EXPECT_THAT(refusal([&] { parse_json(nested(65), "f"); }), HasSubstr("over 64 deep"));
  EXPECT_FALSE(is_json(nested(1000000)));
  const Scratch scratch;
  EXPECT_THAT(refusal([&] { read_json(scratch.write("f", "[1, 2]"), 5); }), HasSubstr("limit"));
}

TEST(Json, QuotedTextReadsBack) {
  const std::string text = "a \"b\"\\\n\xc3\xa9";
  EXPECT_EQ(parse_json(quote_json(text), "f").text(), text);
  EXPECT_TRUE(is_json(quote_json("\xff")));
}

}  // namespace
}  // namespace moebench::test
