#include "machine.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace fake {
namespace {

std::string setting(const char* variable, const char* otherwise = "") {
  const char* value = std::getenv(variable);
  return value == nullptr ? otherwise : value;
}

std::vector<std::string> items(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

std::vector<Gpu> visible_gpus() {
  std::vector<Gpu> all;
  for (const auto& item : items(setting("FAKE_CUDA_GPUS", "90"))) all.push_back({std::stoi(item)});
  if (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr) return all;
  std::vector<Gpu> visible;
  for (const std::string& item : items(setting("CUDA_VISIBLE_DEVICES"))) {
    if (std::stoul(item) >= all.size()) break;
    visible.push_back(all[std::stoul(item)]);
  }
  return visible;
}

int planned_failure(const std::string& name, int nth_call) {
  for (const std::string& item : items(setting("FAKE_CUDA_FAIL"))) {
    if (!item.starts_with(name + "=")) continue;
    const size_t at = item.find('@');
    if (at == std::string::npos || std::stoi(item.substr(at + 1)) == nth_call) {
      return std::stoi(item.substr(name.size() + 1));
    }
  }
  return 0;
}

int refusal(const Machine& machine, Needs needs) {
  if (needs == Needs::Nothing) return 0;
  if (machine.shut_down) return deinitialized;
  if (machine.started_by != getpid()) return not_initialized;
  if (needs == Needs::Start) return 0;
  return contexts().empty() ? invalid_context : machine.fault;
}

bool lies_in(const std::map<const char*, Allocation>& allocations, const void* address,
             size_t bytes) {
  const char* start = static_cast<const char*>(address);
  auto found = allocations.upper_bound(start);
  if (found == allocations.begin()) return false;
  --found;
  return start + bytes <= found->first + found->second.bytes.size();
}

void log(const std::string& line) {
  const std::string path = setting("FAKE_CUDA_LOG");
  if (!path.empty()) std::ofstream(path, std::ios::app) << line + "\n";
}

[[gnu::constructor]] void note_loading() { log("dlopen 0"); }

}  // namespace

Machine::Machine()
    : version(std::stoi(setting("FAKE_CUDA_VERSION", "13000"))),
      memory(std::stoull(setting("FAKE_CUDA_MEMORY", "16000000000"))),
      pools(setting("FAKE_CUDA_NO_POOLS").empty()),
      kernel_fault(std::stoi(setting("FAKE_CUDA_FAULT", "0"))),
      gpus(visible_gpus()) {}

bool Machine::holds(const void* address, size_t bytes) const {
  return lies_in(allocations, address, bytes);
}

bool Machine::pins(const void* address, size_t bytes) const {
  return lies_in(pinned, address, bytes);
}

Machine& machine() {
  static auto* const machine = new Machine;
  return *machine;
}

std::vector<Gpu*>& contexts() {
  // A plain thread_local would be gone when the process's static destructors make their calls.
  static auto* const all = new std::list<std::vector<Gpu*>>;
  thread_local std::vector<Gpu*>* const own = &all->emplace_back();
  return *own;
}

int call(const char* name, Needs needs, const std::function<int(Machine&)>& body) {
  Machine& state = machine();
  const std::scoped_lock lock(state.mutex);
  state.details.clear();
  int status = planned_failure(name, ++state.calls[name]);
  if (status == 0) status = refusal(state, needs);
  if (status == 0) status = body(state);
  log(std::string(name) + " " + std::to_string(status) + " " + state.details);
  return status;
}

}  // namespace fake
