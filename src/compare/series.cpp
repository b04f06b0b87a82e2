#include "compare/series.hpp"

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
  return (is_sweep(m.step) || is_survey(m.step) || m.step == Step::kWindow) && m.bytes > 0 &&
         m.time_us > 0;
}

}  // namespace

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
  Matched matched;
  for (auto& [label, series] : all) {
    const size_t only_old =
        std::erase_if(series.cells, [](const auto& cell) { return cell.second[1].empty(); });
    const size_t only_new =
        std::erase_if(series.cells, [](const auto& cell) { return cell.second[0].empty(); });
    matched.new_side_lacks_some |= only_old > 0;
    if (series.cells.empty()) {
      matched.unmatched.push_back({label, only_new == 0   ? "only the old run has it"
                                          : only_old == 0 ? "only the new run has it"
                                                          : "the runs have no size in common"});
      continue;
    }
    if (only_old > 0) {
      matched.unmatched.push_back(
          {label, "the new run lacks " + count_of(only_old, "reading") + " of the old one"});
    }
    matched.series.push_back(std::move(series));
  }
  return matched;
}

}  // namespace diag::compare
