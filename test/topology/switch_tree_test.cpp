#include "topology/switch_tree.hpp"

#include "support/fixtures.hpp"

namespace moebench::test {
namespace {

SwitchTree tree_of(const std::string& text) {
  const Scratch scratch;
  scratch.write("racks.conf", "SwitchName=far Nodes=x1");
  return read_switch_tree(scratch.write("topology.conf", text));
}

TEST(SwitchTree, ReadsTheFileAsPeopleWriteIt) {
  const std::string text =
      "# Made by hand \\\n\n"
      "  switchname=top   SWITCHES=s[1-2],far LinkSpeed=900  # The spine\n"
      "SwitchName=s1 Nodes=n[01-02],\\  # and\n"
      "    n04, n05 \\\n"
      "    LinkSpeed=1\n"
      "SwitchName = s2\tNodes = \"gpu1,gpu2\"\n"
      "SwitchName=spare Nodes=\n"
      "Include racks.conf";
  const SwitchTree expected{{"n01", "top.s1"}, {"n02", "top.s1"},  {"n04", "top.s1"},
                            {"n05", "top.s1"}, {"gpu1", "top.s2"}, {"gpu2", "top.s2"},
                            {"x1", "top.far"}};
  for (const std::string& saved : {text, with_crlf(text), as_utf16(text)})
    EXPECT_EQ(tree_of(saved), expected);
}

TEST(SwitchTree, TakesBlocksAsLeavesAndTheFirstOfSeveralParents) {
  EXPECT_EQ(tree_of("BlockName=b1 Nodes=n1\nblockname=b.2\u00a0nodes=n2\nBlockSizes=1,2\n"),
            (SwitchTree{{"n1", "b1"}, {"n2", "b_2"}}));
  EXPECT_EQ(tree_of("SwitchName=l1 Nodes=n1\nSwitchName=l2 Nodes=n[1-2]\n"
                    "SwitchName=s1 Switches=l[1-2]\nSwitchName=s2 Switches=l[1-2]\n"),
            (SwitchTree{{"n1", "s1.l1"}, {"n2", "s1.l2"}}));
}

TEST(SwitchTree, NamesTheLineAndItsFault) {
  for (const auto& entry : std::map<std::string, std::string>{
           {"", "puts no node on a switch"},
           {"\n\nSwitchName=a Nodes=n[1-", "line 3: the host list 'n[1-' has a ["},
           {"SwitchName=a Node=n1", "line 1: 'node' does not belong here"},
           {"SwitchName=\"a Nodes=n1\"", "is no switch's name"},
           {"Nodes=n1", "names no switch"},
           {"SwitchName=a Nodes=n1 n2", "'n2' is not NAME=VALUE"},
           {"SwitchName=a Nodes=n1 Nodes=n2", "given twice"},
           {"SwitchName=a Nodes=n1\nSwitchName=a Nodes=n2", "line 2: a is already defined"},
           {"SwitchName=a Switches=b", "line 1: no line defines the switch b"},
           {"SwitchName=a Nodes=n1 Switches=b\nSwitchName=b Switches=a", "form a loop"},
           {"include topology.conf", "without end"},
           {"- topology: main\n  tree:", "not NAME=VALUE"}}) {
    EXPECT_THAT(refusal([&] { tree_of(entry.first); }), HasSubstr(entry.second));
  }
}

TEST(SwitchTree, FindsAHostWithOrWithoutItsDomain) {
  const SwitchTree tree{{"n1", "a"}, {"n2.east", "b"}};
  EXPECT_EQ(switches_of(tree, "N1.cluster.example"), "a");
  EXPECT_EQ(switches_of(tree, "n2"), "b");
  EXPECT_EQ(switches_of(tree, "n2.west"), "");
  EXPECT_EQ(switches_of(tree, ""), "");
}

TEST(SwitchTree, ComesFromSlurmsVariables) {
  EXPECT_EQ(switches_in_address("s[4-5].s0.n1", "switch.switch.node"), "s[4-5].s0");
  EXPECT_EQ(switches_in_address("top..s0.n1.example", "switch.switch.switch.node"), "top.s0");
  EXPECT_EQ(switches_in_address("b1.n1", "block.node"), "b1");
  EXPECT_EQ(switches_in_address("n1.example", "node"), "");
  EXPECT_EQ(switches_in_address("", ""), "");
}

}  // namespace
}  // namespace moebench::test
