#pragma once

#include "run/job.hpp"

// Communicators, as the coordinator sees them. Each function works on many at once, in lockstep,
// and passes over those that have failed.
namespace diag {

struct Team : Group {
  struct Rate {
    uint64_t bytes = 0;
    double seconds = 0;  // the slowest rank's
  };
  // The largest size yet of each kind of operation, from which deadlines are scaled.
  std::map<std::tuple<Collective, DataType, RedOp, int>, Rate> rates;
  MeasureSpec spec;  // the last one asked for
  bool connected = false;

  bool ok() const { return !failure; }
  Rate rate_of(const MeasureSpec& kind) const;
};

struct Order {
  Team* team;
  MeasureSpec spec;
};

// Training's settings are the site's own. A probe's are those that let it judge the hardware.
enum class Settings { kTraining, kProbe };
Team make_team(const Job& job, std::vector<int> ranks, Settings settings = Settings::kTraining);
std::vector<Team*> pointers_to(std::vector<Team>& teams);

// A task that needs no communicator, such as kFacts.
void perform(Job& job, const std::vector<Team*>& teams, TaskKind kind);
void connect(Job& job, const std::vector<Team*>& teams);
// A size far above any that a team has run is approached through smaller ones, so that a slow link
// is never taken for a hang.
void measure(Job& job, const std::vector<Order>& orders);
// Leaves each team's failure and replies as they were.
void disconnect(Job& job, const std::vector<Team*>& teams);

// A size that any working link carries within a timeout, and that gives each rank a share.
uint64_t first_size_bytes(const Team& team);
// Verified, with as few operations as the backend allows.
MeasureSpec brief_spec(const Job& job, Collective collective, uint64_t bytes);

// Of the team's last result. The time is the mean over ranks.
Measurement measurement_of(const Team& team, const std::string& step);
void set_time(Measurement& measurement, double time_us);
std::vector<Corruption> corruptions_of(const Team& team);
// For each rank, those that its log has named in this communicator.
std::vector<std::vector<std::string>> nics_of(const Team& team);

}  // namespace diag
