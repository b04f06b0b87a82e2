#include "base/clock.hpp"
#include "base/text.hpp"
#include "report/settings.hpp"
#include "run/outcomes.hpp"
#include "run/steps.hpp"

namespace diag {
namespace {

constexpr uint64_t kLatencySizeBytes = 1024;

class WorldSweep {
 public:
  explicit WorldSweep(Job& job) : job_(job), plan_(all_values<Collective>()) {
    if (job.options.level == Level::kQuick) plan_ = {Collective::kAllReduce};
  }

  void run() {
    std::optional<Finding> first_failure;
    while (leave_out_culprits()) {
      Team team = make_team(job_, job_.whole_ranks());
      // No probe ran under these settings, so they may be why a worker fails.
      team.tentative = !untried_settings().empty();
      job_.announce(fmt::format("world: {} ranks", team.ranks.size()));
      connect(job_, {&team});
      for (; next_ < plan_.size() && team.ok(); ++next_) {
        if (!sweep(team, plan_[next_]) && !skip_if_refused(team, plan_[next_])) break;
      }
      disconnect(job_, {&team});
      if (corruption_) return locate_corruption();
      if (team.ok()) return conclude(first_failure);
      if (team.failure->cause == Failure::Cause::kCulprit || team.ranks != job_.whole_ranks())
        continue;
      if (first_failure || team.failure->cause == Failure::Cause::kUnsupported) {
        first_failure.reset();
        if (team.tentative) {
          drop_untried_settings(failure_finding(job_, team));
          continue;
        }
        job_.findings.push_back(failure_finding(job_, team));
        return job_.skip("the rest of the world sweep", "it failed twice");
      }
      // Perhaps a link broke after its own test.
      first_failure = failure_finding(job_, team);
      const size_t known = failures_located();
      job_.locator->recheck();
      run_rounds(job_);
      if (failures_located() > known) first_failure.reset();
    }
  }

 private:
  // Those of the site's that the probes replaced.
  std::vector<std::string> untried_settings() const {
    std::vector<std::string> settings;
    for (const Override& one : job_.overrides) {
      if (one.reach != Reach::kEverything) settings.push_back(one.name + "=" + one.site_value);
    }
    return settings;
  }

  void drop_untried_settings(Finding failure) {
    failure.scope = Scope::kCluster;
    failure.suspects.clear();
    failure.evidence["cured_by"] = "settings";
    failure.evidence["settings"] = untried_settings();
    under_site_settings_ = {std::move(failure), job_.whole_ranks().size()};
    for (Override& one : job_.overrides) one.reach = Reach::kEverything;
  }

  void conclude(const std::optional<Finding>& first_failure) {
    if (first_failure) note_passing_failure(*first_failure);
    // It is no cure if a node had to be left out as well.
    if (under_site_settings_ && under_site_settings_->second == job_.whole_ranks().size()) {
      job_.findings.push_back(under_site_settings_->first);
    } else if (under_site_settings_) {
      job_.skip("the world sweep under the site's own settings", "it failed beside another fault");
    }
    if (!under_site_settings_) measure_floors();
    job_.complete({"world"});
  }

  // A site may choose an algorithm that only some collectives have. Any job needs all_reduce.
  bool skip_if_refused(Team& team, Collective collective) {
    if (team.ok() || team.failure->cause != Failure::Cause::kUnsupported ||
        collective == Collective::kAllReduce) {
      return false;
    }
    team.failure.reset();
    const auto settings = settings_among(job_.node_of(team.ranks[0]), {"NCCL_ALGO", "NCCL_PROTO"});
    job_.skip(name_of(collective) + " in the world sweep",
              "NCCL has no algorithm for it under " + join(settings));
    return true;
  }

  size_t failures_located() const {
    return std::ranges::count_if(job_.symptoms(), [](const Finding& finding) {
      return finding.severity == Severity::kFail && finding.kind != Kind::kSlow;
    });
  }

  void leave_out(const std::string& node, const Finding& finding) {
    if (!job_.session.whole(node)) return;
    job_.session.leave_out(node);
    job_.skip("node " + node + " in the world sweep", "left out for finding " + finding.id);
  }

  // A culprit's whole node, because unequal nodes can hang NCCL, and its other GPUs may still use
  // the bad NIC. False if no world is left that could work.
  bool leave_out_culprits() {
    for (const Finding& finding : job_.report.findings) {
      const bool lacks_a_gpu = finding.id == "odd_gpu_count" || finding.id == "gpu_lost";
      if (lacks_a_gpu && finding.severity == Severity::kFail && blames_node(finding)) {
        leave_out(finding.suspects.at(0).node, finding);
      }
    }
    bool possible = true;
    for (const Finding& finding : job_.locator->findings()) {
      if (finding.severity != Severity::kFail) continue;
      if (blames_node(finding)) {
        for (const Suspect& suspect : finding.suspects) leave_out(suspect.node, finding);
      } else if (finding.kind == Kind::kSlow) {
        continue;
      } else if (finding.scope == Scope::kPath) {
        if (job_.session.whole(finding.suspects.front().node)) {
          leave_out(finding.suspects.back().node, finding);
        }
      } else if (finding.groups) {
        const auto& smaller =
            std::ranges::min(*finding.groups, {}, &std::vector<std::string>::size);
        for (const std::string& node : smaller) leave_out(node, finding);
      } else {
        possible = false;
      }
    }
    possible = possible && !job_.whole_ranks().empty();
    if (!possible) job_.skip("the world sweep", "the faults found leave no nodes that could pass");
    return possible;
  }

  bool is_main(Collective collective) const {
    return collective == Collective::kAllReduce || collective == Collective::kAllToAll ||
           job_.options.level == Level::kFull;
  }

  double budget_s(Collective collective) const {
    return (is_main(collective) ? 1.0 : 0.25) * (job_.on_gpu() ? 3 : 1);
  }

  bool measure_one(Team& team, const MeasureSpec& spec) {
    measure(job_, {{&team, spec}});
    if (!team.ok()) return false;
    job_.report.measurements.push_back(measurement_of(team, "world"));
    corruption_ = corruption_finding(job_, team);
    return !corruption_;
  }

  MeasureSpec spec_for(Collective collective, uint64_t bytes, double expected_s) const {
    MeasureSpec spec = brief_spec(job_, collective, bytes);
    const double least = is_main(collective) ? 2 : 1;
    spec.iterations =
        static_cast<int>(std::clamp(budget_s(collective) / 10 / expected_s, least, 20.0));
    spec.per_iteration = true;
    return spec;
  }

  bool sweep(Team& team, Collective collective) {
    const double start_s = now_s();
    double timed_s = 0;
    const uint64_t largest_bytes =
        std::min(job_.buffer_limit_bytes(), uint64_t{job_.on_gpu() ? 4096U : 16U} << 20);
    double expected_s = job_.on_gpu() ? 0.001 : 1;
    if (collective == Collective::kAllReduce &&
        !measure_one(team, spec_for(collective, kLatencySizeBytes, expected_s))) {
      return false;
    }
    for (uint64_t bytes = first_size_bytes(team); bytes <= largest_bytes; bytes *= 4) {
      const MeasureSpec spec = spec_for(collective, bytes, expected_s);
      if (!measure_one(team, spec)) return false;
      expected_s = 4 * team.rate_of(spec).seconds;
      // NCCL connects at a size's first use, which can take seconds and must not end the sweep.
      timed_s += 2 * spec.iterations * team.rate_of(spec).seconds;
      const double spent_s = job_.on_gpu() ? timed_s : now_s() - start_s;
      if (spent_s + 2 * expected_s > budget_s(collective)) break;
    }
    if (job_.options.level == Level::kFull) {
      MeasureSpec spec = team.spec;
      spec.in_place = true;
      spec.check_timed = false;
      spec.checks = 1;
      if (!measure_one(team, spec)) return false;
    }
    job_.save_if_cheap();
    return true;
  }

  // Under the conditions for which they were published.
  void measure_floors() {
    if (!job_.machine || !job_.on_gpu()) return;
    const auto nodes = job_.whole_nodes();
    const int count = static_cast<int>(nodes.size());
    for (const Floor& floor : floors_to_measure(*job_.machine, job_.report, count)) {
      std::vector<int> ranks;
      for (int i = 0; i < floor.nodes; ++i)
        ranks.insert(ranks.end(), nodes[i].begin(), nodes[i].end());
      Team team = make_team(job_, ranks);
      connect(job_, {&team});
      for (const uint64_t bytes : floor.sizes_bytes) {
        MeasureSpec spec = brief_spec(job_, floor.collective, bytes);
        spec.iterations = 10;
        if (bytes > job_.buffer_limit_bytes() || !measure_one(team, spec)) break;
      }
      disconnect(job_, {&team});
      if (corruption_) return job_.findings.push_back(*corruption_);
      if (team.failure && team.failure->cause == Failure::Cause::kUnexplained) {
        return job_.findings.push_back(failure_finding(job_, team));
      }
    }
  }

  void locate_corruption() {
    // On disk first, in case the retests do not end.
    job_.findings.push_back(*corruption_);
    job_.save();
    job_.locator->recheck();
    run_rounds(job_);
    const bool located = std::ranges::any_of(job_.locator->findings(), [&](const Finding& found) {
      return found.kind == Kind::kCorruption && found.severity == Severity::kFail &&
             !found.suspects.empty() && job_.session.whole(found.suspects[0].node);
    });
    if (!located) return job_.skip("the rest of the world sweep", "it gave wrong data");
    std::erase_if(job_.findings, [&](const Finding& own) { return own.id == corruption_->id; });
    corruption_.reset();
    run();
  }

  void note_passing_failure(Finding finding) {
    finding.id = "collective_failed_once";
    finding.severity = Severity::kWarn;
    finding.scope = Scope::kCluster;
    finding.suspects.clear();
    finding.summary += ". It passed when repeated";
    finding.action = "`--duration 600` repeats the tests, to catch an intermittent fault.";
    job_.findings.push_back(std::move(finding));
  }

  Job& job_;
  std::vector<Collective> plan_;
  size_t next_ = 0;
  std::optional<Finding> corruption_;
  std::optional<std::pair<Finding, size_t>>
      under_site_settings_;  // a failure, and over how many ranks
};

}  // namespace

void sweep_world(Job& job) { WorldSweep(job).run(); }

}  // namespace diag
