// Asynchronous copies to shared memory, and mbarriers. A copy lands only when it is waited for.
#include <algorithm>
#include <deque>
#include <map>
#include <utility>

#include "memory.hpp"

namespace emulator {
namespace {

struct Copy {
  char* to;
  const void* from;
  size_t bytes;
  int group = 0;
};

/// A thread's, by cp.async.
struct Copies {
  std::deque<Copy> in_flight;
  int committed_groups = 0;
};
std::map<int, Copies> copies_of_thread;

struct Barrier {
  int arrivals = 0;
  int missing = 0;
  int parity = 0;  // of the phase under way
  bool is_fenced = false;
  std::vector<Copy> in_flight;
  Horizon arrived, released;
  std::vector<Thread*> waiting;
};
std::map<unsigned, Barrier> barriers;

Copy begin_copy(unsigned to, const void* from, size_t bytes) {
  char* const target = shared_pointer(to, bytes);
  if (bytes % 16 != 0) fault("misaligned: an asynchronous copy of %zu bytes", bytes);
  check_alignment(target, 16);
  check_alignment(from, 16);
  require_global(from, bytes);
  begin_shared_copy(target, bytes);
  return {target, from, bytes};
}

/// A use counts as a read, so that it must be ordered with the initialisation and the end.
Barrier& barrier_at(unsigned address) {
  const auto found = barriers.find(address);
  if (found == barriers.end()) fault("no mbarrier is initialised at %u", address);
  access_shared(shared_pointer(address, 8), 8, Access::Read);
  return found->second;
}

void end_phase_if_due(Barrier& barrier, unsigned address) {
  if (barrier.missing > 0 || (!barrier.in_flight.empty() && barrier.waiting.empty())) return;
  const int agent = most_threads + static_cast<int>(address / 8);
  for (const Copy& copy : std::exchange(barrier.in_flight, {}))
    land_shared_copy(copy.to, copy.from, copy.bytes, agent);
  barrier.arrived.include(agent, ++block.now);
  barrier.released = barrier.arrived;
  barrier.missing = barrier.arrivals;
  barrier.parity ^= 1;
  for (Thread* const thread : std::exchange(barrier.waiting, {})) wake(*thread);
}

}  // namespace

void reset_copies() {
  copies_of_thread.clear();
  barriers.clear();
}

void require_finished_copies() {
  for (const auto& [address, barrier] : barriers) {
    if (!barrier.in_flight.empty()) fault("the block ends with a bulk copy in flight");
  }
}

void copy_async(unsigned to, const void* from, int bytes) {
  require_capability(80, "cp.async");
  Copy copy = begin_copy(to, from, bytes);
  Copies& own = copies_of_thread[block.running->number];
  copy.group = own.committed_groups;
  own.in_flight.push_back(copy);
}

void commit_copies() { ++copies_of_thread[block.running->number].committed_groups; }

void wait_for_copies(int groups_left) {
  auto& [in_flight, committed] = copies_of_thread[block.running->number];
  for (; !in_flight.empty() && in_flight[0].group < committed - groups_left; in_flight.pop_front())
    land_shared_copy(in_flight[0].to, in_flight[0].from, in_flight[0].bytes, block.running->number);
}

void init_barrier(unsigned barrier, int arrivals) {
  require_capability(90, "mbarrier");
  check_alignment(shared_pointer(barrier, 8), 8);
  access_shared(shared_pointer(barrier, 8), 8, Access::Write);
  if (!barriers.emplace(barrier, Barrier{arrivals, arrivals}).second)
    fault("the mbarrier at %u is initialised twice", barrier);
}

void fence_async_proxy() {
  for (auto& [address, barrier] : barriers) barrier.is_fenced = true;
}

void arrive_at_barrier(unsigned barrier) {
  Barrier& state = barrier_at(barrier);
  if (state.missing == 0) fault("too many arrive at the mbarrier at %u", barrier);
  --state.missing;
  state.arrived.include(block.running->horizon);
  state.arrived.include(block.running->number, ++block.now);
  end_phase_if_due(state, barrier);
}

void wait_at_barrier(unsigned barrier, int parity) {
  while (barrier_at(barrier).parity == parity) {
    Barrier& state = barriers.at(barrier);
    state.waiting.push_back(block.running);
    end_phase_if_due(state, barrier);
    suspend("an mbarrier");
  }
  block.running->horizon.include(barriers.at(barrier).released);
}

void copy_bulk(unsigned to, const void* from, int bytes, unsigned barrier) {
  Barrier& state = barrier_at(barrier);
  if (!state.is_fenced) fault("a bulk copy uses an mbarrier with no proxy fence since it was made");
  if (state.missing == 0) fault("a bulk copy comes after the last arrival at its mbarrier");
  state.in_flight.push_back(begin_copy(to, from, bytes));
}

}  // namespace emulator
