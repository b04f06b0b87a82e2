#include "import/logged_ranks.hpp"

#include "base/text.hpp"

namespace diag::import {
namespace {

// Old versions print only the bus, which is the same for several GPUs of some machines.
std::optional<std::string> pci_of(const logs::ListedRank& listed) {
  if (std::ranges::count(listed.bus, ':') != 2) return std::nullopt;
  return contains(listed.bus, ".") ? listed.bus : listed.bus + ".0";
}

}  // namespace

void LoggedRanks::add_node(const std::string& name, Report& report) {
  if (hosts_.try_emplace(name, Host{report.nodes.size()}).second) {
    report.nodes.push_back({.name = name});
  }
}

Rank LoggedRanks::new_rank(const logs::ListedRank& listed, Report& report) {
  add_node(listed.host, report);
  const auto host = hosts_.find(listed.host);
  Rank rank{.rank = static_cast<int>(report.ranks.size()),
            .node = listed.host,
            .local_rank = host->second.ranks++};
  if (listed.device >= 0) rank.device.index = listed.device;
  rank.device.pci = pci_of(listed);
  if (!listed.model.empty()) rank.device.model = listed.model;
  auto& gpus = report.nodes[host->second.node].gpus;
  if (rank.device.pci && std::ranges::find(gpus, *rank.device.pci, &Gpu::pci) == gpus.end()) {
    gpus.push_back({.pci = *rank.device.pci, .model = rank.device.model});
  }
  return rank;
}

std::vector<int> LoggedRanks::add(const logs::LoggedTest& test, Report& report) {
  std::vector<int> ranks;
  std::map<std::pair<std::string, std::string>, int> sharers;
  for (const logs::ListedRank& listed : test.ranks) {
    // The index depends on CUDA_VISIBLE_DEVICES, so it names a GPU only where the address cannot.
    const std::string gpu =
        pci_of(listed).value_or(fmt::format("{} {}", listed.bus, listed.device.value_or(0)));
    const auto [found, is_new] =
        ranks_.try_emplace({listed.host, gpu, sharers[{listed.host, gpu}]++}, report.ranks.size());
    if (is_new) report.ranks.push_back(new_rank(listed, report));
    ranks.push_back(found->second);
    Rank& rank = report.ranks[found->second];
    if (test.library_version) rank.device.library_version = test.library_version;
    // NCCL names a network even where all ranks share a node and none uses it.
    if (test.network && test.copies == 1 && test.ranks.front().host != test.ranks.back().host) {
      rank.path = TrafficPath{.transports = {"NET/" + *test.network}};
    }
  }
  return ranks;
}

std::vector<int> LoggedRanks::fill_up(const logs::LoggedTest& test, const std::vector<int>& listed,
                                      size_t count, Report& report) {
  std::vector<int> ranks(count, -1);
  for (size_t i = 0; i < listed.size(); ++i) {
    if (const size_t place = test.ranks[i].rank; place < count) ranks[place] = listed[i];
  }
  size_t used = 0;
  for (int& rank : ranks) {
    if (rank >= 0) continue;
    if (used == unnamed_.size()) {
      unnamed_.push_back(static_cast<int>(report.ranks.size()));
      report.ranks.push_back({.rank = unnamed_.back()});
    }
    rank = unnamed_[used++];
  }
  return ranks;
}

}  // namespace diag::import
