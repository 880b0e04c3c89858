#include "text/line_reader.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"

namespace moebench {
namespace {

constexpr std::size_t longest_code = 64;

/// The length of the escape sequence that starts the text: a colour, a cursor move or a font.
std::size_t code_length(std::string_view text) {
  if (text.starts_with("\x1b(B")) return 3;
  if (!text.starts_with("\x1b[")) return 1;
  const std::size_t last = text.substr(0, longest_code).find_first_not_of("0123456789;:?", 2);
  return last != std::string_view::npos && text[last] >= '@' && text[last] <= '~' ? last + 1 : 1;
}

}  // namespace

std::string without_colour(std::string_view text) {
  std::string plain;
  for (std::size_t code = 0; (code = text.find('\x1b')) != std::string_view::npos;) {
    plain += text.substr(0, code);
    text.remove_prefix(code + code_length(text.substr(code)));
  }
  plain += text;
  return plain;
}

bool LineReader::read_more() {
  const std::optional<std::string> piece = text_.next();
  if (!piece && open_line_.empty()) return false;
  buffer_.erase(0, std::exchange(at_, 0));
  const std::string_view text = piece ? std::string_view(*piece) : "";
  // A piece is shorter than the limit, so only a line that began before it can be too long.
  if (open_line_.size() + std::min(text.find('\n'), text.size()) > line_limit_bytes_) {
    throw InputError("{}, line {}: the line is longer than {}; check that it is the right file",
                     name(), line_ + std::ranges::count(buffer_, '\n') + 1,
                     format_bytes(line_limit_bytes_));
  }
  const std::size_t whole = text.rfind('\n') + 1;
  if (whole > 0 || !piece)
    buffer_ += without_colour(std::exchange(open_line_, {}).append(text.substr(0, whole)));
  open_line_ += text.substr(whole);
  return true;
}

std::optional<std::string_view> LineReader::next() {
  const std::string_view unread = ahead(1);
  if (unread.empty()) return std::nullopt;
  const std::string_view text = unread.substr(0, unread.find('\n'));
  at_ += std::min(text.size() + 1, unread.size());
  ++line_;
  return text;
}

std::string_view LineReader::ahead(std::size_t bytes) {
  while (buffer_.size() - at_ < bytes && read_more()) {
  }
  return std::string_view(buffer_).substr(at_);
}

}  // namespace moebench
