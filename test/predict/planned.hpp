#pragma once

#include "base/strings.hpp"
#include "support/fixtures.hpp"
#include "support/process.hpp"
#include "text/json.hpp"

namespace moebench::test {

inline Json plan(const Words& words) {
  const Outcome outcome = run_moebench(Words{"plan", "--json"} + words);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

inline double number(const Json& object, const Words& keys) {
  const Json* json = &object;
  for (const std::string& key : keys) json = &json->at(key);
  return json->get<double>();
}

}  // namespace moebench::test
