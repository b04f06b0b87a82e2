#include "compare/series.hpp"

#include <cmath>
#include <set>

#include "collective/collective.hpp"

namespace diag::compare {
namespace {

// Sweeps of `run`, `bench` and nccl-tests measure the same thing, so their step is left out.
std::string series_label(const Measurement& m, const Shape& shape) {
  std::string label = operation_of(m);
  if (!is_sweep(m.step)) label = name_of(m.step) + " " + label;
  if (!is_survey(m.step) && !m.type.empty()) label += " " + m.type;
  // nccl-tests prints an operator even for sendrecv, which has none.
  const auto collective = find_name<Collective>(m.collective);
  if (!is_survey(m.step) && m.op != "none" && (!collective || reduces(*collective)))
    label += " " + m.op;
  return label + ", " + describe(shape);
}

// Retests are left out: they pick what looked odd, or run with a feature turned off.
bool is_comparable(const Measurement& m) {
  return (is_sweep(m.step) || is_survey(m.step) || m.step == Step::kWindow) && is_timed(m);
}

std::set<Step> steps_on_side(const Series& series, size_t side) {
  std::set<Step> steps;
  for (const auto& [key, sides] : series.cells) {
    for (const Measurement* m : sides[side]) steps.insert(m->step);
  }
  return steps;
}

}  // namespace

bool is_timed(const Measurement& m) { return m.bytes > 0 && m.time_us > 0; }

double cost_of(const Measurement& m) {
  // From ten seconds on, nccl-tests prints a time with two digits: 1.6e+07.
  if (m.step == Step::kImport && m.time_us >= 1e7 && m.algbw > 0) return -std::log(m.algbw * 1e3);
  return std::log(m.time_us) - std::log(static_cast<double>(m.bytes));
}

Matched match_series(const Side& old, const Side& now) {
  std::map<std::string, Series> all;
  for (const Side* side : {&old, &now}) {
    for (const Measurement* m : side->samples) {
      if (!is_comparable(*m)) continue;
      const Shape shape = shape_of(side->report, *m);
      const std::string label = series_label(*m, shape);
      Series& series = all.try_emplace(label, Series{label, shape}).first->second;
      const CellKey key = is_survey(m->step) ? CellKey{} : CellKey{m->bytes, m->in_place};
      series.cells[key][side == &now ? 1 : 0].push_back(m);
    }
  }
  std::set<Step> new_steps;
  for (const Measurement* m : now.samples) new_steps.insert(m->step);
  Matched matched;
  for (auto& [label, series] : all) {
    const std::set<Step> old_steps = steps_on_side(series, 0);
    // A world sweep ends when its time is up, so its last sizes differ from run to run.
    const bool sized_by_time = now.report.run.finished && old_steps.contains(Step::kWorld) &&
                               steps_on_side(series, 1).contains(Step::kWorld);
    // A step takes some shapes only of what looked odd, such as a node's GPUs in pairs.
    const bool by_choice = std::ranges::any_of(
        old_steps, [&](Step step) { return is_survey(step) && new_steps.contains(step); });
    const size_t only_old =
        std::erase_if(series.cells, [](const auto& cell) { return cell.second[1].empty(); });
    const size_t only_new =
        std::erase_if(series.cells, [](const auto& cell) { return cell.second[0].empty(); });
    const auto add_gap = [&, &what = label](const std::string& reason, bool required) {
      matched.unmatched.push_back({what, reason});
      if (required) matched.unmatched.back().verdict = Verdict::kIncomplete;
    };
    if (series.cells.empty()) {
      add_gap(only_new == 0   ? "only the old run has it"
              : only_old == 0 ? "only the new run has it"
                              : "the runs have no size in common",
              only_old > 0 && !by_choice);
      continue;
    }
    if (only_old > 0) {
      add_gap("the new run lacks " + count_of(only_old, "reading") + " of the old one",
              !sized_by_time);
    }
    matched.series.push_back(std::move(series));
  }
  return matched;
}

}  // namespace diag::compare
