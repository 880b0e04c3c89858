#pragma once

#include "text/table_reader.hpp"
#include "tools/import/node_links.hpp"

namespace moebench {

/// A node's `matrix.csv` and `concurrent_numa<N>.csv`, and the descriptions of its links.
class RawP2p {
 public:
  void read(TableReader& table, Harvest& harvest);
  void add_link_file(const std::filesystem::path& file, LinkFile kind, std::string text);
  void finish(Harvest& harvest);

 private:
  /// By their description, each with its position.
  using CaseMap = std::map<std::string, CaseRecord>;

  /// The tables of a back end are those of one node, so each folder is a set of its own.
  struct Node {
    std::filesystem::path folder;
    CaseMap cases;
    int ranks = 0;
    std::map<LinkFile, std::string> link_texts;
  };
  struct Description {
    std::filesystem::path file;
    LinkFile kind;
    std::string text;
  };

  void attach(Description& description, Harvest& harvest);

  std::vector<Node> nodes_;
  std::vector<Description> descriptions_;
};

}  // namespace moebench
