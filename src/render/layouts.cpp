#include "render/layouts.hpp"

#include <set>

#include "base/text.hpp"
#include "render/markup.hpp"
#include "report/shape.hpp"

namespace diag::render {
namespace {

using PartNames = std::set<std::string>;

std::string part_html(std::string_view kind, const std::string& name,
                      std::vector<std::string> details, const PartNames& suspects) {
  std::erase(details, "");
  const bool suspect = suspects.contains(name);
  return fmt::format(R"(<div class="part {}{}"><b>{} {}{}</b>{}</div>)", kind,
                     suspect ? " suspect" : "", kind, escape_markup(name),
                     suspect ? " (suspect)" : "", escape_markup(join(details)));
}

std::string node_html(const Node& node, PartNames used_nics, const PartNames& suspects) {
  std::map<std::optional<int>, std::string> numa;
  for (const Gpu& gpu : node.gpus) {
    const std::string near = gpu.nearest_nics.empty() ? "" : "near " + join(gpu.nearest_nics, " ");
    numa[gpu.numa_node] += part_html("GPU", gpu.pci, {gpu.model.value_or(""), near}, suspects);
  }
  for (const RdmaDevice& nic : node.rdma) {
    const std::string rate = nic.rate_gbit ? fmt::format("{:g} Gbit/s", *nic.rate_gbit) : "";
    numa[nic.numa_node] += part_html("NIC", nic.name, {nic.pci.value_or(""), rate}, suspects);
    used_nics.erase(nic.name);
  }
  for (const std::string& nic : used_nics)
    numa[std::nullopt] += part_html("NIC", nic, {}, suspects);
  std::string html;
  for (const auto& [number, parts] : numa) {
    html += fmt::format(R"(<div class="numa"><h3>NUMA node {}</h3>{}</div>)",
                        number ? std::to_string(*number) : "unknown", parts);
  }
  return html.empty() ? "<p>No GPU or NIC is recorded.</p>" : html;
}

}  // namespace

std::string layouts_html(const Report& report) {
  constexpr size_t kMostOpen = 3;
  std::map<std::string, PartNames> used_nics;
  for (const Rank& rank : report.ranks)
    used_nics[rank.node].insert(rank.nics.begin(), rank.nics.end());
  std::map<std::string, PartNames> suspects;
  for (const Finding& finding : report.findings) {
    if (finding.severity == Severity::kInfo || !blames_node(finding)) continue;
    for (const Suspect& suspect : finding.suspects) {
      if (suspect.gpu) suspects[suspect.node].insert(*suspect.gpu);
      if (suspect.nic) suspects[suspect.node].insert(*suspect.nic);
    }
  }
  std::map<std::string, size_t> drawings;
  std::vector<std::pair<const std::string*, std::vector<std::string>>> groups;
  for (const Node& node : report.nodes) {
    const auto [drawing, is_new] = drawings.try_emplace(
        node_html(node, used_nics[node.name], suspects[node.name]), groups.size());
    if (is_new) groups.push_back({&drawing->first, {}});
    groups[drawing->second].second.push_back(node.name);
  }
  std::string html;
  for (size_t i = 0; i < groups.size(); ++i) {
    const auto& [drawing, names] = groups[i];
    html += fmt::format("<details{}><summary>{}: {}</summary>{}", i < kMostOpen ? " open" : "",
                        count_of(names.size(), "node"), escape_markup(join_some(names)), *drawing);
    if (join_some(names) != join(names))
      html += "<p class=names>" + escape_markup(join(names)) + "</p>";
    html += "</details>\n";
  }
  return html;
}

}  // namespace diag::render
