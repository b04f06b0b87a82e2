#include "standin/core/stream.hpp"

#include <algorithm>
#include <memory>
#include <thread>
#include <vector>

#include "base/clock.hpp"

namespace standin {

struct Event {
  std::shared_ptr<std::atomic<double>> time_s;  // null until recorded, and 0 until reached
};

namespace {

std::mutex streams_mutex;
auto& streams = *new std::vector<Stream*>;

std::vector<Stream*> all_streams() {
  const std::lock_guard lock(streams_mutex);
  return streams;
}

}  // namespace

Stream::Stream(int gpu) : device(gpu) { std::thread(&Stream::serve, this).detach(); }

void Stream::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_added_.wait(lock, [&] { return !queue_.empty(); });
    const double start_s = std::max(clock_s_, queue_.front().first);
    const Work& work = queue_.front().second;
    lock.unlock();
    const double end_s = error == kOk ? work(start_s) : start_s;
    lock.lock();
    clock_s_ = end_s;
    queue_.pop_front();
    if (queue_.empty()) drained_.notify_all();
  }
}

void Stream::run(Work work) {
  const std::lock_guard lock(mutex_);
  queue_.emplace_back(diag::now_s(), std::move(work));
  work_added_.notify_one();
}

void Stream::run_unmodelled(const std::function<void()>& work) {
  run([work](double start_s) {
    work();
    return std::max(start_s, diag::now_s());
  });
}

bool Stream::wait(double timeout_s) {
  const double deadline_s = diag::now_s() + timeout_s;
  std::unique_lock lock(mutex_);
  if (!drained_.wait_for(lock, std::chrono::duration<double>(timeout_s),
                         [&] { return queue_.empty(); })) {
    return false;
  }
  const double end_s = clock_s_;
  lock.unlock();
  const double left_s = std::min(end_s, deadline_s) - diag::now_s();
  if (left_s > 0) diag::sleep_s(left_s);
  return end_s <= deadline_s;
}

int check_stream(const Stream* stream) {
  const std::vector<Stream*> known = all_streams();
  if (std::count(known.begin(), known.end(), stream) == 0) return kInvalidHandle;
  return stream->device == current_device() ? stream->error.load() : kInvalidContext;
}

int synchronize_device(int device) {
  for (Stream* stream : all_streams()) {
    if (stream->device != device) continue;
    if (const int code = stream_synchronize(stream)) return code;
  }
  return kOk;
}

int stream_create(Stream** stream) {
  if (current_device() < 0) return kInvalidContext;
  const std::lock_guard lock(streams_mutex);
  *stream = streams.emplace_back(new Stream(current_device()));
  return kOk;
}

// Unlike a driver's it sleeps a little, so that many polling ranks can share few cores.
int stream_query(Stream* stream) {
  if (const int code = check_stream(stream)) return code;
  return stream->wait(0.004) ? stream->error.load() : kNotReady;
}

int stream_synchronize(Stream* stream) {
  int code = kNotReady;
  while (code == kNotReady) code = stream_query(stream);
  return code;
}

int event_create(Event** event) {
  if (current_device() < 0) return kInvalidContext;
  *event = new Event;
  return kOk;
}

int event_record(Event* event, Stream* stream) {
  if (const int code = check_stream(stream)) return code;
  event->time_s = std::make_shared<std::atomic<double>>(0);
  stream->run([time_s = event->time_s](double start_s) { return *time_s = start_s; });
  return kOk;
}

int event_elapsed_ms(float* ms, Event* start, Event* end) {
  for (const Event* event : {start, end}) {
    if (!event->time_s) return kInvalidHandle;
    if (*event->time_s == 0 || *event->time_s > diag::now_s()) return kNotReady;
  }
  *ms = static_cast<float>(1e3 * (*end->time_s - *start->time_s));
  return kOk;
}

int event_destroy(Event* event) {
  delete event;
  return kOk;
}

}  // namespace standin
