#include "workload/json_rows.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "workload/model.hpp"

namespace moebench {

void JsonRows::restart(bool are_ids) {
  are_ids_ = are_ids;
  in_first_step_ = true;
  row_depth_ = rows_in_step_ = 0;
  open_lines_.clear();
  row_.clear();
  rows_.clear();
  numbers_.clear();
  later_steps_.clear();
}

void JsonRows::refuse(std::size_t line, std::string_view found, std::string_view expected) const {
  throw InputError("{}, line {}: found '{}' in place of {}; correct it", file_, line,
                   excerpt(found), expected);
}

std::string_view JsonRows::expected() const {
  if (open_lines_.empty() || open_lines_.size() < row_depth_)
    return are_ids_ ? "a list of expert ids" : "a list of counts";
  return are_ids_ ? "an expert id" : "a count, which is a number and not negative";
}

void JsonRows::on_value(Json& value, std::size_t line) {
  if (row_depth_ == 0) row_depth_ = open_lines_.size();
  const double number = json_number(value).value_or(NAN);
  // A float holds whole numbers up to 2^24.
  const bool usable = are_ids_ ? number == std::floor(number) && std::abs(number) <= 0x1p24
                               : number >= 0 && number <= largest_count;
  if (!usable || open_lines_.empty() || open_lines_.size() != row_depth_)
    refuse(line, json_text(value), expected());
  if (row_.size() == most_experts) {
    throw InputError("{}, line {}: a list is over the limit of {} experts; give each {} its own",
                     file_, line, most_experts, are_ids_ ? "token" : "layer");
  }
  row_.push_back(number);
}

void JsonRows::on_open(Json::value_t kind, std::size_t line) {
  const std::size_t deepest = row_depth_ > 0 ? row_depth_ : are_ids_ ? 2 : 3;
  if (kind == Json::value_t::object) refuse(line, "{...}", expected());
  if (open_lines_.size() == deepest) refuse(line, "[...]", expected());
  open_lines_.push_back(line);
}

void JsonRows::on_close() {
  const std::size_t line = open_lines_.back();
  if (row_depth_ == 0) row_depth_ = open_lines_.size();
  if (open_lines_.size() == row_depth_) {
    end_row(line);
  } else if (open_lines_.size() == 2) {
    if (rows_in_step_ != rows_.size()) refuse(line, "[...]", counted(rows_.size(), "layer"));
    rows_in_step_ = 0;
    in_first_step_ = false;
  }
  open_lines_.pop_back();
}

void JsonRows::end_row(std::size_t line) {
  if (row_.empty()) refuse(line, "[]", are_ids_ ? "a list of expert ids" : "a list of counts");
  if (!are_ids_ && !rows_.empty() && row_.size() != rows_[0].size) {
    throw InputError("{}, line {}: a layer has {} but the first has {}; give all the same number",
                     file_, line, counted(row_.size(), "count"), rows_[0].size);
  }
  if (!are_ids_ && std::cmp_greater(rows_in_step_, last_layer))
    refuse(line, "[...]",
           fmt::format("the end of the layers, of which {} is the last", last_layer));
  if (in_first_step_) {
    rows_.push_back({line, row_.size()});
    for (const double number : row_) numbers_.push_back(static_cast<float>(number));
  } else if (rows_in_step_ < rows_.size()) {
    later_steps_.resize(numbers_.size());
    for (std::size_t at = rows_in_step_ * row_.size(); const double count : row_)
      later_steps_[at++] += count;
  }
  ++rows_in_step_;
  row_.clear();
}

void JsonRows::hand_over(RoutingKey key, RoutingCollector& collector) {
  const bool are_layers = !are_ids_ && rows_.size() > 1;
  auto later = later_steps_.begin();
  for (std::int64_t layer = 0; !rows_.empty(); rows_.pop_front(), ++layer) {
    const auto end = numbers_.begin() + static_cast<std::ptrdiff_t>(rows_.front().size);
    key.line = rows_.front().line;
    if (are_layers) key.layer = layer;
    if (are_ids_) {
      token_.assign(numbers_.begin(), end);
      collector.add_token(key, token_);
    } else {
      row_.assign(numbers_.begin(), end);
      for (double& count : row_) count += later != later_steps_.end() ? *later++ : 0;
      collector.add_counts(key, row_);
    }
    numbers_.erase(numbers_.begin(), end);
  }
}

}  // namespace moebench
