#include "render/charts.hpp"

#include "base/stats.hpp"
#include "base/text.hpp"
#include "report/shape.hpp"

namespace diag::render {
namespace {

using Points = std::map<uint64_t, std::vector<double>>;
using Lines = std::map<std::string, Points>;

Json lines_json(const Lines& lines) {
  Json json = Json::array();
  for (const auto& [name, points] : lines) {
    Json medians = Json::array();
    for (const auto& [x, values] : points) medians.push_back({x, chart_figure(median(values))});
    json.push_back({{"name", printable(name)}, {"points", std::move(medians)}});
  }
  return json;
}

}  // namespace

double chart_figure(double value) {
  return parse_number<double>(fmt::format("{:.5g}", value)).value_or(value);
}

Json size_charts(const Report& report) {
  std::map<Shape, Lines> charts;
  for (const Measurement& m : report.measurements) {
    if (!is_sweep(m.step) || m.bytes == 0) continue;
    std::string name = m.collective + " " + m.type;
    if (m.library) name += fmt::format(", library {}", *m.library + 1LL);
    charts[shape_of(report, m)][name][m.bytes].push_back(m.busbw);
  }
  Json json = Json::array();
  for (const auto& [shape, lines] : charts) {
    json.push_back({{"title", describe(shape)}, {"lines", lines_json(lines)}});
  }
  return json;
}

Json rank_charts(const Report& report) {
  Lines links;
  const Measurement* largest = nullptr;
  for (const Measurement& m : report.measurements) {
    if (m.step == Step::kRail && is_one_way(m)) {
      links["sending"][m.ranks[0]].push_back(m.busbw);
      links["receiving"][m.ranks[1]].push_back(m.busbw);
    }
    const bool timed = !m.ranks.empty() && m.rank_time_us.size() == m.ranks.size();
    if (is_sweep(m.step) && timed && (largest == nullptr || m.bytes > largest->bytes)) largest = &m;
  }
  Json json = Json::array();
  if (!links.empty()) {
    json.push_back({{"title", "Each rank's median over its rail"},
                    {"unit", "GB/s"},
                    {"lines", lines_json(links)}});
  }
  if (largest != nullptr) {
    Lines times;
    for (size_t i = 0; i < largest->ranks.size(); ++i) {
      times["time"][largest->ranks[i]].push_back(largest->rank_time_us[i] / 1e3);
    }
    json.push_back(
        {{"title", fmt::format("Each rank's time in {} of {}", printable(largest->collective),
                               format_bytes(largest->bytes))},
         {"unit", "ms"},
         {"lines", lines_json(times)}});
  }
  return json;
}

}  // namespace diag::render
