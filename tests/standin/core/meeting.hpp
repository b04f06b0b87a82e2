#pragma once

#include <array>
#include <atomic>
#include <string>

#include "standin/core/memory.hpp"

// The memory that a communicator's ranks share. It starts as zeros.
namespace standin {

inline constexpr int kMostRanks = 128;

struct RemoteRange {
  SharedName memory;
  uint64_t offset;
};

template <size_t Room>
void store(std::array<char, Room>& field, const std::string& text) {
  field = {};
  text.copy(field.data(), Room - 1);
}

// Bytes a second, after faults.
struct Rates {
  double nic_send;
  double nic_receive;
  double local;
};

// A rank's part in the collective under way.
struct Part {
  std::array<uint64_t, 5> signature;  // collective, count, type, op and root
  RemoteRange send;
  RemoteRange receive;
  double start_s;
  Rates rates;
  std::array<char, 256> nics;  // separated by spaces
  bool corrupts;
};

struct Member {
  std::atomic<uint32_t> doorbell;  // a futex
  std::atomic<int> pid;
  std::atomic<bool> left;
  int ranks;
  int version;
  int gpu;
  bool p2p;
  bool mnnvl;
  bool windows;
  std::array<char, 256> node;
  std::array<char, 256> hca_setting;
  Part part;
};

// From one rank to another.
struct Mailbox {
  std::atomic<uint64_t> posted;
  std::atomic<uint64_t> taken;
  RemoteRange data;
  uint64_t bytes;
  double start_s;
  double sending_s;  // what the sender's link needs for its whole group
  bool corrupts;
  double end_s;  // the receiver's answer
};

struct Meeting {
  std::atomic<uint64_t> host_arrivals;
  std::atomic<uint64_t> stream_arrivals;
  std::atomic<uint64_t> collectives_done;
  double end_s;
  std::array<Member, kMostRanks> members;
  std::array<std::array<Mailbox, kMostRanks>, kMostRanks> mail;
};

}  // namespace standin
