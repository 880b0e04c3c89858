#pragma once

#include <deque>

#include "text/json_stream.hpp"
#include "workload/routing_collector.hpp"

namespace moebench {

/// The numbers of one JSON record, held until its labels are known. Ids are one token's or a list
/// of tokens. Counts are [expert], [layer][expert], or SGLang's [step][layer][expert], whose steps
/// add up as they come. Anything else is an InputError.
class JsonRows : public JsonHandler {
 public:
  explicit JsonRows(const std::string& file) : file_(file) {}

  void restart(bool are_ids);
  /// Whether no row has begun.
  bool empty() const { return row_depth_ == 0; }

  void on_value(Json& value, std::size_t line) override;
  void on_open(Json::value_t kind, std::size_t line) override;
  void on_close() override;

  /// Frees each row as it goes.
  void hand_over(RoutingKey key, RoutingCollector& collector);

  [[noreturn]] void refuse(std::size_t line, std::string_view found,
                           std::string_view expected) const;

 private:
  struct Row {
    std::size_t line;
    std::size_t size;
  };

  std::string_view expected() const;
  void end_row(std::size_t line);

  const std::string& file_;
  bool are_ids_ = false;
  /// Where each open list starts, and how many are open around a number.
  std::vector<std::size_t> open_lines_;
  std::size_t row_depth_ = 0;
  std::vector<double> row_;
  /// The first step's rows, end to end, and the sums of the other steps.
  std::deque<Row> rows_;
  std::deque<float> numbers_;
  std::vector<double> later_steps_;
  std::size_t rows_in_step_ = 0;
  bool in_first_step_ = true;
  std::vector<std::int64_t> token_;
};

}  // namespace moebench
