#include "text/text_file.hpp"

#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/ucsdet.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.hpp"

namespace moebench {
namespace {

void require_success(UErrorCode status) {
  if (status <= U_ZERO_ERROR) return;
  throw RunError("ICU cannot decode text: {}; check its installation", u_errorName(status));
}

/// Only ICU's answer about UTF-16 is taken. Among the other encodings it goes by letter
/// frequencies, which make Latin-1 of English in UTF-8 and Japanese of a log with a terminal's
/// codes.
const char* encoding_of(std::string_view bytes) {
  constexpr int chance_confidence = 20;  // What ICU gives any bytes that have one zero.
  const std::string_view start = bytes.substr(0, 64);
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), start.data(), static_cast<int>(start.size()), &status);
  int count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    const char* name = ucsdet_getName(match, &status);
    const bool sure = ucsdet_getConfidence(match, &status) > chance_confidence;
    if (sure && std::string_view(name).starts_with("UTF-16")) return name;
  }
  return "UTF-8";
}

/// ICU's hook for bytes that are no character: in an 8-bit file they are Latin-1.
void write_latin1(const void* /*context*/, UConverterToUnicodeArgs* to, const char* bytes,
                  int count, UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;
  *status = U_ZERO_ERROR;
  if (ucnv_getMinCharSize(to->converter) > 1) return;
  for (const unsigned char byte : std::string_view(bytes, count)) {
    const UChar letter = byte;
    ucnv_cbToUWriteUChars(to, &letter, 1, 0, status);
  }
}

std::shared_ptr<UConverter> open_converter(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  std::shared_ptr<UConverter> converter(ucnv_open(encoding, &status), ucnv_close);
  ucnv_setToUCallBack(converter.get(), write_latin1, nullptr, nullptr, nullptr, &status);
  require_success(status);
  return converter;
}

/// `from` keeps a character that is cut off until the next piece; an empty piece is the last.
std::string convert(std::string_view piece, UConverter* from, UConverter* to) {
  std::string text(2 * piece.size() + 16, '\0');
  char* end = text.data();
  const char* source = piece.data();
  std::array<UChar, 1024> pivot{};
  UChar* pivot_read = pivot.data();
  UChar* pivot_written = pivot.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convertEx(to, from, &end, end + text.size(), &source, source + piece.size(), pivot.data(),
                 &pivot_read, &pivot_written, pivot.data() + pivot.size(), 0,
                 static_cast<UBool>(piece.empty()), &status);
  require_success(status);
  text.resize(end - text.data());
  return text;
}

/// Turns each `end` into "\n", and drops a `rest` that follows one, also from the piece before.
void make_line_ends(char end, char rest, bool& after_end, std::string& text) {
  std::size_t kept = 0;
  for (const char c : text) {
    if (c != rest || !after_end) text[kept++] = c == end ? '\n' : c;
    after_end = c == end;
  }
  text.resize(kept);
}

/// A control character that no program prints to a terminal.
bool is_binary(char c) { return (c > 0 && c < '\a') || (c > '\x0f' && c < ' ' && c != '\x1b'); }

}  // namespace

std::optional<std::string> TextReader::next() {
  const std::string piece = bytes_.next();
  const bool first = !from_;
  if (first) {
    from_ = open_converter(encoding_of(piece));
    to_ = open_converter("UTF-8");
  }
  std::string text = convert(piece, from_.get(), to_.get());
  if (piece.empty() && text.empty()) return std::nullopt;
  // ICU passes a byte-order mark on as a character.
  while (first && text.starts_with("\ufeff")) text.erase(0, 3);
  if (after_cr_ || text.find('\r') != std::string::npos)
    make_line_ends('\r', '\n', after_cr_, text);
  end_lines_at_padding(text);
  return text;
}

void TextReader::end_lines_at_padding(std::string& text) {
  const std::string_view before = std::string_view(text).substr(0, text.find('\0'));
  if (padding_ == Padding::allowed && padded_line_ == 0)
    lines_before_padding_ += std::ranges::count(before, '\n');
  if (before.size() == text.size()) {
    after_nul_ &= text.empty();
    return;
  }
  if (lines_before_padding_ == 0 || std::ranges::any_of(text, is_binary))
    throw InputError("{} holds binary data, not text; check that it is the right file", name());
  padded_line_ = lines_before_padding_ + 1;
  make_line_ends('\0', '\0', after_nul_, text);
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

std::string read_text(const std::filesystem::path& path, std::size_t limit_bytes) {
  TextReader reader(path, limit_bytes);
  std::string text;
  while (const auto piece = reader.next()) text += *piece;
  return text;
}

}  // namespace moebench
