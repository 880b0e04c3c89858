#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "text/json.hpp"

namespace moebench {

/// Is told the parts of a JSON text in order, each with its line. By itself it ignores them.
class JsonHandler {
 public:
  virtual ~JsonHandler() = default;
  /// `value` is a number, string, boolean or null, which the handler may take.
  virtual void on_value(Json& /*value*/, std::size_t /*line*/) {}
  /// The start of an object or an array.
  virtual void on_open(Json::value_t /*kind*/, std::size_t /*line*/) {}
  virtual void on_key(const std::string& /*key*/) {}
  virtual void on_close() {}
};

/// Parses as JsonDocument does but keeps nothing, for a text whose values would not fit in memory.
void stream_json(std::string_view text, std::string_view name, std::size_t first_line,
                 JsonHandler& handler);

}  // namespace moebench
