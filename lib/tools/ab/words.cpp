#include "tools/ab/words.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"

namespace moebench {

std::vector<std::string> split_words(std::string_view text, std::string_view what) {
  const auto among = [](char c, std::string_view set) {
    return set.find(c) != std::string_view::npos;
  };
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    const bool escape = c == '\\' && at + 1 < text.size() && quote != '\'' &&
                        (quote == 0 || among(text[at + 1], "\"\\$`\n"));
    if (escape && text[at + 1] == '\n') {
      ++at;
    } else if (quote == 0 && among(c, " \t\r\n")) {
      in_word = false;
    } else {
      if (!in_word) words.emplace_back();
      in_word = true;
      if (quote == 0 ? among(c, "'\"") : c == quote) {
        quote = quote == 0 ? c : '\0';
      } else {
        words.back() += escape ? text[++at] : c;
      }
    }
  }
  if (quote != 0) {
    throw InputError("{}: a {} quote is left open in: {}; close it, or put a backslash before it",
                     what, quote == '"' ? "double" : "single", excerpt(text));
  }
  return words;
}

}  // namespace moebench
