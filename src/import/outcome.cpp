#include "import/outcome.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "report/settings.hpp"
#include "rules/rule.hpp"

namespace diag::import {
namespace {

std::optional<Finding> wrong_data(const PlacedTest& placed) {
  Json counts = Json::object();
  for (const logs::Row& row : placed.test.rows) {
    for (const logs::RowReading& reading : row.readings) {
      if (reading.wrong.value_or(0) == 0) continue;
      counts["wrong"] = counts.value("wrong", uint64_t{0}) + *reading.wrong;
      counts.emplace("first_bytes", row.bytes);
    }
  }
  if (counts.empty() && !placed.test.out_of_bounds) return std::nullopt;
  return make_finding("log_wrong_data", {.summary = "returned wrong data", .evidence = counts});
}

std::optional<Finding> below_minimum(const PlacedTest& placed) {
  const auto& average = placed.test.below_minimum;
  if (!average) return std::nullopt;
  return make_finding("log_below_minimum",
                      {.summary = "averaged less than NCCL_TESTS_MIN_BW allows",
                       .evidence = {{"average_busbw", *average}}});
}

std::optional<Finding> separate_copies(const PlacedTest& placed) {
  if (placed.test.copies == 1) return std::nullopt;
  return make_finding(
      "log_separate_copies",
      {.summary = fmt::format("ran as {} separate copies, so nothing between them was measured",
                              placed.test.copies)});
}

std::optional<Finding> one_rank(const PlacedTest& placed) {
  if (placed.ranks != 1 || placed.test.copies > 1 || placed.test.rows.empty()) return std::nullopt;
  return make_finding("log_one_rank",
                      {.nodes = known_nodes(placed.nodes),
                       .summary = "had one rank, which sends nothing, so no link was tested"});
}

// NCCL refuses two ranks on one GPU, so in a test that ran they were on two machines.
std::optional<Finding> same_host_name(const PlacedTest& placed) {
  if (placed.test.copies > 1 || placed.test.rows.empty()) return std::nullopt;
  std::set<std::tuple<int, std::string_view, std::string_view, std::optional<int>>> gpus;
  for (const logs::ListedRank& rank : placed.test.ranks) {
    // Old versions print only the bus, which in some virtual machines is 0 for every GPU.
    const bool is_address = contains(rank.bus, ":");
    if (rank.bus.empty() || rank.bus == "0x00" ||
        gpus.emplace(rank.group, rank.host, rank.bus, is_address ? std::nullopt : rank.device)
            .second) {
      continue;
    }
    return make_finding(
        "log_same_host_name",
        {.nodes = std::vector{rank.host},
         .summary = fmt::format("lists GPU {} twice under {}, so two machines have that host name, "
                                "unless the ranks were made to share a GPU",
                                rank.bus, rank.host)});
  }
  return std::nullopt;
}

// An interface of IP over InfiniBand, from "[0]ib0:192.0.2.1<0> [1]eth0:192.0.2.2<0>".
std::string_view ipoib_interface(const logs::HostLog& host) {
  const size_t at = host.interfaces.find("]ib");
  if (at == std::string::npos) return "";
  const std::string_view name = std::string_view(host.interfaces).substr(at + 1);
  return name.substr(0, name.find(':'));
}

// A log has no facts, so only an interface's name shows that a node has InfiniBand.
std::optional<Finding> sockets(const PlacedTest& placed) {
  const logs::LoggedTest& test = placed.test;
  if (placed.nodes.size() < 2 || test.copies > 1 || test.rows.empty()) return std::nullopt;
  std::string_view interface;
  std::string why;
  for (const auto& [name, host] : test.hosts) {
    if (host.network != "Socket") continue;
    if (interface.empty()) interface = ipoib_interface(host);
    // With no RDMA device, TCP may well be the cluster's network.
    const bool matters = !interface.empty() || !host.lacks_rdma_device;
    if (why.empty() && matters && !why_sockets(host).empty()) why = name + " " + why_sockets(host);
  }
  if (interface.empty() && why.empty()) return std::nullopt;
  return make_finding(
      rules::find_rule("sockets_despite_rdma")->type,
      {.severity = interface.empty() ? Severity::kWarn : Severity::kFail,
       .nodes = placed.nodes,
       .summary = fmt::format(
           "sent its traffic over TCP sockets{}{}",
           interface.empty() ? "" : fmt::format(", on the InfiniBand interface {}", interface),
           why.empty() ? "" : ": " + why)});
}

}  // namespace

std::string why_sockets(const logs::HostLog& host) {
  if (const auto setting = setting_against({.settings = host.settings}, NcclFeature::kRdma)) {
    return "has " + *setting;
  }
  if (host.lacks_libibverbs) return "could not load libibverbs";
  return host.lacks_rdma_device ? "found no RDMA device" : "";
}

std::vector<Finding> result_findings(const PlacedTest& placed) {
  std::vector<Finding> findings;
  for (const auto check :
       {wrong_data, below_minimum, separate_copies, one_rank, same_host_name, sockets}) {
    if (auto finding = check(placed)) findings.push_back(std::move(*finding));
  }
  return findings;
}

std::optional<Finding> cliff_finding(const PlacedTest& placed) {
  // A change of protocol or algorithm costs less than this, and at smaller sizes.
  constexpr uint64_t kLeastBytes = 8 << 20;
  constexpr double kCliffRatio = 1 / 3.0;
  if (placed.ranks == 1 || placed.test.copies > 1) return std::nullopt;
  struct Peak {
    uint64_t bytes = 0;
    double busbw = 0;
  };
  std::map<std::pair<std::string_view, std::string_view>, std::map<uint64_t, double>> sweeps;
  for (const logs::Row& row : placed.test.rows) {
    double& best = sweeps[{row.type, row.op}][row.bytes];
    for (const logs::RowReading& reading : row.readings) best = std::max(best, reading.busbw);
  }
  for (const auto& [kind, sweep] : sweeps) {
    Peak peak;
    for (const auto& [bytes, busbw] : sweep) {
      if (busbw > peak.busbw) peak = {bytes, busbw};
      if (bytes < kLeastBytes || busbw >= kCliffRatio * peak.busbw) continue;
      return make_finding(
          "log_cliff",
          {.nodes = known_nodes(placed.nodes),
           .summary = fmt::format("falls from a busbw of {:.3g} GB/s at {} to {:.3g} GB/s at {}",
                                  peak.busbw, format_bytes(peak.bytes), busbw, format_bytes(bytes)),
           .evidence = {{"bytes", bytes}, {"busbw", busbw}, {"reference_busbw", peak.busbw}}});
    }
  }
  return std::nullopt;
}

}  // namespace diag::import
