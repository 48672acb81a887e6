#include "runtime/kernel_table.hpp"

#include <algorithm>
#include <chrono>
#include <map>

#include "base/default_arithmetic.hpp"
#include "base/fork_safety.hpp"
#include "base/format.hpp"
#include "cpu/compile/jit.hpp"
#include "cuda/driver/gpu.hpp"
#include "kernfold/kernfold.hpp"
#include "runtime/interruptible.hpp"
#include "runtime/log.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {
namespace {

struct Loaded {
  std::shared_ptr<const plan::Module> module;
  KernelInfo info;
  uint64_t loaded_at = 0;
};

/// The source's digest, and a GPU's number or the CPU's level.
using Key = std::tuple<std::string, Device::Kind, int>;
/// Its lock covers look-ups only, never a compile.
using Table = ProcessWide<std::map<Key, Loaded>>;

/// A quarter goes at once, since all plans must then be made again. A kernel that a user's Plan, a
/// running call or a graph holds stays.
void make_room(Device device) {
  const size_t limit = settings().most_loaded_kernels;
  if (Table()->size() < limit) return;
  if (device.kind == Device::Kind::Cuda) cuda::Gpu::get(device.index).reclaim();
  PlanCache::forget_all();

  std::vector<Loaded> dropped;  // after the lock is released
  const Table table;
  std::multimap<uint64_t, Key> idle;
  for (const auto& [key, loaded] : *table) {
    if (loaded.module.use_count() == 1) idle.emplace(loaded.module->last_used, key);
  }
  for (const auto& [last_used, key] : idle) {
    if (table->size() <= limit * 3 / 4) break;
    dropped.push_back(std::move(table->extract(key).mapped()));
  }
}

std::shared_ptr<const plan::Module> find(const Key& key) {
  const Table table;
  const auto found = table->find(key);
  return found == table->end() ? nullptr : found->second.module;
}

std::shared_ptr<const plan::Module> add(const Key& key, const plan::Source& source, Device device,
                                        std::optional<int> x86_level) {
  make_room(device);
  const auto began = std::chrono::steady_clock::now();
  cuda::Gpu* const gpu =
      device.kind == Device::Kind::Cuda ? &cuda::Gpu::get(device.index) : nullptr;
  const std::shared_ptr<const plan::Module> module =
      gpu != nullptr ? gpu->load(source, toolchain())
                     : cpu::load(source, cpu::target_for(x86_level), store());
  KernelInfo info{source.labels.at("formula"), gpu != nullptr ? gpu->info().name : "CPU",
                  module->architecture, module->compiled,
                  std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count()};
  log(Level::Info, text("{} {} for {} in {:.1f} ms",
                        info.compiled ? "compiled" : "found in the cache:", info.formula,
                        info.architecture, 1e3 * info.seconds));
  const uint64_t now = module->last_used = ++plan::Module::clock;
  // Of threads that raced for it, the first one's is kept.
  return Table()->try_emplace(key, Loaded{module, std::move(info), now}).first->second.module;
}

}  // namespace

std::vector<std::shared_ptr<const plan::Module>> load(const std::vector<const plan::Code*>& codes,
                                                      Device device, std::optional<int> x86_level,
                                                      const std::function<void()>& poll) {
  const auto modules =
      std::make_shared<std::vector<std::shared_ptr<const plan::Module>>>(codes.size());
  std::vector<std::function<void()>> jobs;
  for (size_t k = 0; k < codes.size(); ++k) {
    std::optional<plan::Source> source;
    const auto generated = [&]() -> plan::Source& {
      const DefaultArithmetic for_printing_constants;
      return source ? *source : source.emplace(codes[k]->generate());
    };
    const Key key{codes[k]->digest.get([&] { return cache::make_key({generated().text}); }),
                  device.kind,
                  device.kind == Device::Kind::Cuda ? device.index : x86_level.value_or(0)};
    (*modules)[k] = find(key);
    if ((*modules)[k]) continue;
    jobs.emplace_back([=, owned = std::move(generated())] {
      (*modules)[k] = add(key, owned, device, x86_level);
    });
  }
  run_interruptibly(std::move(jobs), poll);
  return std::move(*modules);
}

}  // namespace kernfold::runtime

std::vector<kernfold::KernelInfo> kernfold::loaded_kernels() {
  std::map<uint64_t, KernelInfo> by_age;
  {
    const runtime::Table table;
    for (const auto& [key, loaded] : *table) by_age.emplace(loaded.loaded_at, loaded.info);
  }
  std::vector<KernelInfo> kernels;
  kernels.reserve(by_age.size());
  for (auto& [loaded_at, info] : by_age) kernels.push_back(std::move(info));
  return kernels;
}
