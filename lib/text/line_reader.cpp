#include "text/line_reader.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/files.hpp"
#include "text/colour.hpp"
#include "text/text_file.hpp"

namespace moebench {
namespace {

constexpr std::size_t piece_bytes = mib;

InputError binary_data(const std::string& name) {
  return InputError("{} holds binary data, not text; check that it is the right file", name);
}

}  // namespace

LineReader::LineReader(const std::filesystem::path& path, std::size_t limit_bytes,
                       std::size_t line_limit_bytes)
    : name_(path.string()), line_limit_bytes_(line_limit_bytes) {
  std::error_code no_size;
  const auto size = std::filesystem::file_size(path, no_size);
  if (!no_size && size > piece_bytes && size <= limit_bytes) {
    stream_.open(path, std::ios::binary);
    std::string start(piece_bytes, '\0');
    stream_.read(start.data(), piece_bytes);
    // UTF-16 text that starts with an ASCII character has a zero here, with or without a mark.
    if (stream_ && start.find('\0') >= 4) {
      stream_.seekg(start.starts_with("\xef\xbb\xbf") ? 3 : 0);
      return;
    }
    // But none of its characters is zero, which spares reading a large binary file whole.
    for (std::size_t at = 0; stream_ && at < start.size(); at += 2) {
      if (start[at] == 0 && start[at + 1] == 0) throw binary_data(name_);
    }
    stream_.close();
  }
  buffer_ = read_text(path, limit_bytes);
  vet(0);
}

void LineReader::vet(std::size_t start) {
  drop_colour(buffer_, start);
  for (std::size_t at = start; at < buffer_.size(); ++at) {
    const std::size_t end = std::min(buffer_.find('\n', at), buffer_.size());
    open_line_bytes_ += end - at;
    if (open_line_bytes_ > line_limit_bytes_) {
      const auto before = std::count(buffer_.data() + at_, buffer_.data() + at, '\n');
      throw InputError("{}, line {}: the line is longer than {}; check that it is the right file",
                       name_, line_ + before + 1, format_bytes(line_limit_bytes_));
    }
    if (end < buffer_.size()) open_line_bytes_ = 0;
    at = end;
  }
}

bool LineReader::read_more() {
  if (!stream_.is_open() || stream_.eof()) return false;
  std::string piece(piece_bytes, '\0');
  stream_.read(piece.data(), piece_bytes);
  piece.resize(static_cast<std::size_t>(stream_.gcount()));
  // Neither a colour code nor a CRLF must be cut in two.
  for (char c = 0; piece.size() < 2 * piece_bytes && !piece.ends_with('\n') && stream_.get(c);)
    piece += c;
  if (piece.ends_with('\r') && stream_.peek() == '\n') stream_.get();
  if (stream_.bad()) throw InputError("cannot read {}: {}", name_, system_reason());
  if (piece.find('\0') != std::string::npos) throw binary_data(name_);
  buffer_.erase(0, std::exchange(at_, 0));
  const std::size_t start = buffer_.size();
  for (std::string_view rest = piece; !rest.empty();) {
    const std::size_t end = rest.find('\r');
    buffer_ += rest.substr(0, end);
    if (end == std::string_view::npos) break;
    rest.remove_prefix(end + 1);
    if (!rest.starts_with('\n')) buffer_ += '\n';
  }
  vet(start);
  return true;
}

std::optional<std::string_view> LineReader::next() {
  std::string_view unread = ahead(1);
  if (unread.empty()) return std::nullopt;
  std::size_t end = unread.find('\n');
  while (end == std::string_view::npos && read_more()) {
    const std::size_t searched = unread.size();
    unread = ahead(0);
    end = unread.find('\n', searched);
  }
  const std::string_view text = unread.substr(0, end);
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
