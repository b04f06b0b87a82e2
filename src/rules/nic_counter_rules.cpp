// What the counters of the job's NICs did during the test.
#include <algorithm>

#include "base/text.hpp"
#include "rules/nics.hpp"

namespace diag::rules {
namespace {

// What rose among the named counters, over the NIC's ports.
Counters risen_on(const Nic& nic, std::initializer_list<const char*> names) {
  Counters risen;
  const auto add = [&](const std::optional<Counters>& counters) {
    if (!counters || counters->empty()) return;
    for (const char* name : names) {
      if (counters->contains(name)) risen[name] += counters->at(name);
    }
  };
  if (nic.netdev != nullptr) add(nic.netdev->errors_during_test);
  if (nic.rdma == nullptr) return risen;
  for (const RdmaPort& port : nic.rdma->ports) add(port.errors_during_test);
  return risen;
}

std::string describe_rises(const Counters& risen) {
  std::vector<std::string> parts;
  for (const auto& [name, rise] : risen) parts.push_back(fmt::format("{} +{}", name, rise));
  return join(parts);
}

void link_flap(const ClusterFacts& cluster, RuleHits& hits) {
  for (const Nic& nic : nics_in_use(cluster)) {
    Counters risen = risen_on(nic, {"link_downed", "carrier_down_count"});
    const bool went_down =
        nic.rdma != nullptr && std::ranges::any_of(nic.rdma->ports, [](const auto& port) {
          return is_active(port) && port.state_after_test;
        });
    if (risen.empty() && !went_down) continue;
    hits.push_back({on_nic(nic.view, nic.name),
                    "lost its link during the test",
                    {{"errors_during_test", risen}, {"still_down", went_down}},
                    nic.gravity()});
  }
}

// These are of the NIC's own cable, so any rise counts.
void nic_errors_rose(const ClusterFacts& cluster, RuleHits& hits) {
  for (const Nic& nic : nics_in_use(cluster)) {
    const Counters risen =
        risen_on(nic, {"link_error_recovery", "symbol_error", "port_rcv_errors",
                       "local_link_integrity_errors", "excessive_buffer_overrun_errors",
                       "rx_icrc_encapsulated", "rx_crc_errors"});
    if (risen.empty() || !risen_on(nic, {"link_downed", "carrier_down_count"}).empty()) continue;
    hits.push_back({on_nic(nic.view, nic.name),
                    "counted errors during the test: " + describe_rises(risen),
                    {{"errors_during_test", risen}}});
  }
}

struct PacketLoss {
  const Nic* nic = nullptr;
  Counters risen;
  double events = 0;
  double sent_bytes = 0;  // 0 if unknown
};

// Empty if the NIC's counters were not read.
std::optional<PacketLoss> packet_loss_of(const Nic& nic) {
  PacketLoss loss{&nic, risen_on(nic, {"local_ack_timeout_err", "packet_seq_err", "out_of_sequence",
                                       "implied_nak_seq_err", "roce_adp_retrans", "retrans_pkts",
                                       "retrans_timeout_events", "rx_drops", "completer_retry_err",
                                       "rcvd_seq_err", "out_of_seq_request", "rx_dropped",
                                       "tx_dropped", "rx_missed_errors"})};
  for (const auto& [name, rise] : loss.risen) loss.events += static_cast<double>(rise);
  if (nic.rdma == nullptr)
    return nic.netdev->errors_during_test ? std::optional(loss) : std::nullopt;
  bool read = false;
  for (const RdmaPort& port : nic.rdma->ports) {
    read = read || port.errors_during_test;
    loss.sent_bytes += static_cast<double>(port.sent_bytes_during_test.value_or(0));
  }
  return read ? std::optional(loss) : std::nullopt;
}

// Both ends count a lost packet, so a bad NIC has about the sum of its partners' counts. It stands
// out only with three partners or more, and a NIC that merely sent more does not.
void nic_retransmits(const ClusterFacts& cluster, RuleHits& hits) {
  constexpr double kLeastEvents = 100;
  constexpr double kLeastRatio = 2.5;
  const std::vector<Nic> nics = nics_in_use(cluster);
  std::vector<PacketLoss> losses;
  std::set<const NodeView*> nodes;
  for (const Nic& nic : nics) {
    auto loss = packet_loss_of(nic);
    if (!loss) continue;
    losses.push_back(std::move(*loss));
    nodes.insert(&nic.view);
  }
  if (nodes.size() < 3) return;
  std::ranges::sort(losses, std::greater(), &PacketLoss::events);
  const PacketLoss& worst = losses[0];
  const auto is_far_below = [&](const PacketLoss& other) {
    const bool sent_less = other.sent_bytes > 0 && other.sent_bytes < worst.sent_bytes;
    const double scale = sent_less ? worst.sent_bytes / other.sent_bytes : 1;
    return other.events * scale * kLeastRatio <= worst.events;
  };
  if (worst.events < kLeastEvents || !std::all_of(losses.begin() + 1, losses.end(), is_far_below)) {
    return;
  }
  hits.push_back(
      {on_nic(worst.nic->view, worst.nic->name),
       fmt::format(
           "lost or resent packets during the test ({}), against at most {:.0f} on any other NIC",
           describe_rises(worst.risen), losses[1].events),
       {{"errors_during_test", worst.risen}, {"most_on_another_nic", losses[1].events}}});
}

constexpr auto kNicCounterRules = std::to_array<Rule>({
    {{"link_flap", Kind::kHardware, Severity::kFail, Remedy::kDrain,
      "A link went down during the test.",
      "Reseat or replace the cable and the transceivers, and read the switch port's log."},
     kLinkSymptoms,
     kAnyBackend | kInTheFabric,
     link_flap},
    {{"nic_errors_rose", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "Physical-layer errors rose.",
      "Clean or replace the cable and the transceivers. mlxlink shows the bit error rate."},
     kLinkSymptoms,
     kAnyBackend | kInTheFabric,
     nic_errors_rose},
    {{"nic_retransmits", Kind::kHardware, Severity::kWarn, Remedy::kDrain,
      "One NIC counted 100 or more retransmissions or drops, and 2.5 times as many as any other, "
      "also for each byte sent.",
      "Check the cable and the transceivers, and the switch port's drops and flow control."},
     kLinkSymptoms,
     kAnyBackend,
     nic_retransmits},
});

}  // namespace

std::span<const Rule> nic_counter_rules() { return kNicCounterRules; }

}  // namespace diag::rules
