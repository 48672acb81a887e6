#include "runtime/plan_cache.hpp"

#include <set>

#include "base/fork_safety.hpp"

namespace kernfold::runtime {
namespace {

using Caches = ProcessWide<std::set<const PlanCache*>>;

}  // namespace

PlanCache::~PlanCache() {
  if (is_enrolled_) Caches()->erase(this);
}

void PlanCache::enrol() const {
  if (!is_enrolled_.exchange(true)) Caches()->insert(this);
}

void PlanCache::forget_all() {
  std::vector<std::vector<std::shared_ptr<const CallPlan>>> dropped;  // after the lock is released
  const Caches caches;
  for (const PlanCache* cache : *caches) dropped.push_back(cache->plans_.take_all());
}

}  // namespace kernfold::runtime
