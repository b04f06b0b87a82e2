#include "cluster/session.hpp"

#include <cstring>
#include <limits>

#include "base/clock.hpp"
#include "base/interrupt.hpp"

namespace diag {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

// A job that is being ended loses its ranks one by one, so a loss counts only if no signal follows.
double loss_hold_s(HubEvent::Type type) { return type == HubEvent::Type::kLeft ? 1.5 : 0.4; }

std::string describe_loss(HubEvent::Type type) {
  if (type == HubEvent::Type::kSilent) return std::string(kSilence);
  return type == HubEvent::Type::kLeft ? "was terminated" : "ended without a word";
}

}  // namespace

// One request on its way.
struct Session::Exchange {
  Request request;
  std::vector<Testimony> testimonies;
  std::vector<bool> testified;
  std::set<size_t> awaited;
  uint64_t id = 0;
  double cancel_at_s = kNever;
  bool cancelled = false;
  bool ended = false;

  void take(size_t position, Testimony testimony) {
    // A cancellation's snapshot must not replace the error that led to it.
    const Reply& reply = testimony.reply;
    const bool fatal = self_evident(reply) || reply.outcome == Outcome::kDied;
    const bool current = reply.id == id;
    const bool trouble = reply.outcome != Outcome::kDone && reply.outcome != Outcome::kCancelled;
    if (!current && !trouble && !cancelled) return;
    if (cancelled ? current || reply.outcome == Outcome::kLost : current || trouble) {
      awaited.erase(position);
    }
    if (fatal || !testified[position]) testimonies[position] = std::move(testimony);
    testified[position] = true;
  }
};

Session::Session(Roll& roll, double join_timeout_s, double deadline_s,
                 std::function<void()> on_fault)
    : hub_(std::move(roll.listener), roll.invitation, static_cast<int>(roll.members.size()),
           join_timeout_s),
      timeout_s_(join_timeout_s),
      deadline_s_(deadline_s),
      on_fault_(std::move(on_fault)),
      seats_(roll.members.size()) {
  for (const Attendee& member : roll.members) {
    absent_.insert(static_cast<int>(nodes_.size()));
    nodes_.push_back(member.node);
  }
}

void Session::wait_for_agents() {
  while (!absent_.empty()) pump(0.05);
}

void Session::set_timeout(double timeout_s) {
  timeout_s_ = timeout_s;
  hub_.set_timeout(timeout_s);
}

double Session::seconds_left() const { return deadline_s_ - now_s(); }

void Session::perform(std::vector<Request> requests) {
  std::vector<Exchange> exchanges(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    exchanges[i].request = std::move(requests[i]);
    begin(exchanges[i]);
  }
  for (bool ended = false; !ended;) {
    ended = true;
    for (Exchange& exchange : exchanges) ended = advance(exchange) && ended;
    pump(ended ? 0 : 0.05);
  }
  for (const Exchange& exchange : exchanges) {
    // Only now, since the cause may have shown in another group.
    Group& group = *exchange.request.group;
    if (group.failure && has_absentee(group)) group.failure->cause = Failure::Cause::kCulprit;
  }
}

bool Session::has_absentee(const Group& group) const {
  return std::ranges::any_of(group.ranks, [&](int rank) {
    return !usable(rank) || (!group.tentative && !whole(nodes_[rank]));
  });
}

void Session::begin(Exchange& exchange) {
  Group& group = *exchange.request.group;
  group.failure.reset();
  exchange.testified.assign(group.ranks.size(), false);
  for (size_t i = 0; i < group.ranks.size(); ++i) {
    exchange.testimonies.push_back({group.ranks[i], nodes_[group.ranks[i]]});
    seats_[group.ranks[i]] = {&exchange, i};
  }
  Task& task = exchange.request.task;
  if (task.kind == TaskKind::kCancel || has_absentee(group)) return cancel(exchange);
  task.id = exchange.id = ++last_id_;
  task.ranks = static_cast<int>(group.ranks.size());
  for (task.rank = 0; task.rank < task.ranks; ++task.rank) {
    task.setup = group.setups[task.rank];
    if (!exchange.request.offers.empty()) task.offer = exchange.request.offers[task.rank];
    hub_.send(group.ranks[task.rank], dump(task));
    exchange.awaited.insert(task.rank);
  }
}

bool Session::advance(Exchange& exchange) {
  if (exchange.ended) return true;
  if (exchange.cancel_at_s != kNever && !exchange.cancelled &&
      (exchange.awaited.empty() || now_s() >= exchange.cancel_at_s)) {
    const bool only_unsupported = std::ranges::all_of(exchange.testimonies, [](const auto& one) {
      return one.reply.error_kind == ErrorKind::kUnsupported;
    });
    if (!only_unsupported) cancel(exchange);
  }
  if (!exchange.awaited.empty()) return false;
  conclude(exchange);
  return exchange.ended = true;
}

void Session::cancel(Exchange& exchange) {
  exchange.cancelled = true;
  exchange.id = ++last_id_;
  exchange.awaited.clear();
  const std::string line = dump(Task{exchange.id, TaskKind::kCancel});
  for (size_t i = 0; i < exchange.testimonies.size(); ++i) {
    if (!usable(exchange.testimonies[i].rank)) continue;
    hub_.send(exchange.testimonies[i].rank, line);
    exchange.awaited.insert(i);
  }
}

void Session::conclude(Exchange& exchange) {
  Group& group = *exchange.request.group;
  if (exchange.cancelled || exchange.cancel_at_s != kNever) {
    group.failure = {
        exchange.cancelled ? Failure::Cause::kUnexplained : Failure::Cause::kUnsupported,
        exchange.request.task.kind,
        attribute(exchange.testimonies, exchange.request.operation, timeout_s_)};
    for (const size_t position : group.failure->attribution.culprits) {
      const Testimony& culprit = exchange.testimonies[position];
      if (group.tentative && !self_evident(culprit.reply)) continue;
      blame(culprit);
      faults_.add_evidence(culprit.node, group.failure->attribution.evidence);
    }
  }
  group.replies.clear();
  for (Testimony& testimony : exchange.testimonies) {
    seats_[testimony.rank] = {};
    group.replies.push_back(std::move(testimony.reply));
  }
}

void Session::pump(double wait_s) {
  for (HubEvent& event : hub_.take_events(wait_s)) {
    if (event.type == HubEvent::Type::kJoined) {
      absent_.erase(event.rank);
    } else if (event.type == HubEvent::Type::kLine) {
      auto reply = Json::parse(event.line).get<Reply>();
      hear({event.rank, nodes_[event.rank], event.time_s - reply.age_s, std::move(reply)});
    } else {
      losses_.push_back(std::move(event));
    }
  }
  stop_if_due();
  std::erase_if(losses_, [&](const HubEvent& loss) {
    const bool due = now_s() > loss.time_s + loss_hold_s(loss.type);
    if (due) lose(loss);
    return due;
  });
  if (std::exchange(faults_changed_, false)) on_fault_();
}

void Session::lose(const HubEvent& event) {
  absent_.erase(event.rank);
  hear({event.rank, nodes_[event.rank], event.time_s,
        Reply{.outcome = Outcome::kLost, .error = describe_loss(event.type)}});
}

void Session::hear(Testimony testimony) {
  const Reply& reply = testimony.reply;
  const auto [exchange, position] = seats_[testimony.rank];
  if (reply.outcome == Outcome::kLost || reply.outcome == Outcome::kUnkillable) {
    unusable_.insert(testimony.rank);
  }
  const bool died = reply.outcome == Outcome::kDied;
  if (self_evident(reply) || (died && exchange == nullptr)) blame(testimony);
  if (exchange == nullptr) return;

  if (reply.outcome != Outcome::kDone && reply.outcome != Outcome::kCancelled) {
    // A mere complaint may be the echo of a freeze or a silence, which take a timeout to show.
    const bool conclusive = self_evident(reply) || died || reply.error_kind == ErrorKind::kSetup ||
                            reply.error_kind == ErrorKind::kDevice;
    const double patience_s = conclusive ? 0.3 : timeout_s_ + 1;
    exchange->cancel_at_s = std::min(exchange->cancel_at_s, now_s() + patience_s);
  }
  exchange->take(position, std::move(testimony));
}

void Session::blame(const Testimony& testimony) {
  faults_.add(testimony);
  faults_changed_ = true;
}

void Session::stop_if_due() {
  if (interrupted() == 0 && now_s() < deadline_s_) return;
  seats_.assign(seats_.size(), {});
  // mpirun answers one rank's death by ending the job. Those that it ends say goodbye.
  std::erase_if(losses_, [](const HubEvent& loss) { return loss.type == HubEvent::Type::kLeft; });
  if (losses_.size() * 2 <= nodes_.size()) {
    for (const HubEvent& loss : losses_) lose(loss);
  }
  losses_.clear();
  throw Stopped(interrupted() == 0 ? "the deadline passed"
                                   : fmt::format("a signal came: {}", strsignal(interrupted())));
}

}  // namespace diag
