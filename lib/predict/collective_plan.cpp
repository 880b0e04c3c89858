#include "predict/collective_plan.hpp"

#include <cmath>
#include <map>

#include "base/coll_op.hpp"
#include "base/units.hpp"
#include "predict/words.hpp"
#include "text/table.hpp"

namespace moebench {
namespace {

double bus_gbs(const PlannedCollective& one) {
  return one.call.bytes * bus_factor(one.call.op, static_cast<int>(one.call.ranks)) / one.time.us /
         1e3;
}

}  // namespace

OrderedJson collectives_json(std::span<const PlannedCollective> planned, const System& system) {
  OrderedJson list = OrderedJson::array();
  for (const PlannedCollective& one : planned) {
    OrderedJson json{{"op", name_in(coll_op_names, one.call.op)},
                     {"ranks", one.call.ranks},
                     {"nodes", one.call.nodes},
                     {"size_bytes", std::llround(one.call.bytes)},
                     {"system", system.name}};
    add_estimate(json, "", one.time);
    json["busbw_GBs"] = four_decimals(bus_gbs(one));
    add_extrapolation(json, one.time);
    list.push_back(std::move(json));
  }
  return list;
}

std::string collectives_text(std::span<const PlannedCollective> planned, const System& system) {
  std::map<CollOp, Table> tables;
  std::set<std::string> reasons;
  const Table empty({"ranks", "nodes", "size", "predicted us", "range", "busbw GB/s"});
  for (const PlannedCollective& one : planned) {
    tables.try_emplace(one.call.op, empty)
        .first->second.add(
            {one.call.ranks, one.call.nodes, figure(format_bytes(std::llround(one.call.bytes))),
             figure(rounded_us(one.time.us)), figure(range_of(one.time)), fixed(bus_gbs(one), 1)});
    reasons.insert(one.time.extrapolation.begin(), one.time.extrapolation.end());
  }
  std::string text = describe_system(system);
  for (const auto& [op, table] : tables) {
    text += fmt::format("\n{}{}\n{}", name_in(coll_op_names, op), system.curves ? "" : " on NCCL",
                        table.plain());
  }
  return text + "\nThe range should hold 80% of measurements.\n" + extrapolation_note(reasons);
}

}  // namespace moebench
