#include "runtime/kernel_table.hpp"

#include <pthread.h>

#include <chrono>
#include <map>
#include <mutex>

#include "base/format.hpp"
#include "kernfold/kernfold.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace kernfold::runtime {
namespace {

/// The lock covers look-ups only, never a compile.
struct Table {
  std::mutex mutex;
  std::map<std::string, cuda::Module> gpu;
  std::map<std::string, cpu::Module> cpu;
  std::vector<KernelInfo> history;
};

/// Never destroyed: other threads may still be running kernels while the process exits.
Table& table() {
  static Table* const instance = [] {
    const auto unlock = [] { table().mutex.unlock(); };
    pthread_atfork([] { table().mutex.lock(); }, unlock, unlock);
    return new Table;
  }();
  return *instance;
}

template <typename Module, typename Load>
const Module& find_or_load(std::map<std::string, Module>& modules, const std::string& key,
                           Load load) {
  std::unique_lock lock(table().mutex);
  if (const auto found = modules.find(key); found != modules.end()) return found->second;
  lock.unlock();

  const auto began = std::chrono::steady_clock::now();
  KernelInfo info;
  Module module = load(info);
  info.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  log(Level::Info, text("{} {} for {} in {:.1f} ms",
                        info.compiled ? "compiled" : "found in the cache:", info.formula,
                        info.architecture, 1e3 * info.seconds));

  lock.lock();
  const auto [entry, is_first] = modules.try_emplace(key, std::move(module));
  if (is_first) table().history.push_back(std::move(info));
  return entry->second;
}

}  // namespace

const cuda::Module& gpu_module(const cuda::KernelSource& source, cuda::Gpu& gpu) {
  const std::string key = cache::make_key({source.text, std::to_string(gpu.info().ordinal)});
  return find_or_load(table().gpu, key, [&](KernelInfo& info) {
    cuda::Module module = gpu.load(source, toolchain());
    info = {source.labels.at("formula"), gpu.info().name, module.architecture, module.compiled};
    return module;
  });
}

const cpu::Module& cpu_module(const std::string& source, const cache::Labels& labels,
                              const cpu::Target& target) {
  return find_or_load(table().cpu, cache::make_key({source, target.model}), [&](KernelInfo& info) {
    cpu::Module module = cpu::load(source, labels, target, store());
    info = {labels.at("formula"), "CPU", module.compilation.architecture,
            module.compilation.compiled};
    return module;
  });
}

}  // namespace kernfold::runtime

std::vector<kernfold::KernelInfo> kernfold::loaded_kernels() {
  const std::scoped_lock lock(runtime::table().mutex);
  return runtime::table().history;
}
