#include <algorithm>

#include "base/format.hpp"
#include "kernfold/error.hpp"
#include "runtime/checked_sparsity.hpp"

namespace kernfold {

PairList::PairList(std::vector<int64_t> i, std::vector<int64_t> j)
    : checked_(std::make_shared<runtime::CheckedPairs>(std::move(i), std::move(j))) {}

namespace runtime {

CheckedPairs::CheckedPairs(std::vector<int64_t> i, std::vector<int64_t> j)
    : lists_{std::move(i), std::move(j)} {
  if (lists_[0].size() != lists_[1].size()) {
    throw ArgumentError(text("pairs: expected as many j as i, got {} i and {} j", lists_[0].size(),
                             lists_[1].size()));
  }
  for (size_t k = 0; k < 2 && size() > 0; ++k) {
    const auto [least, largest] = std::ranges::minmax_element(lists_[k]);
    largest_at_[k] = largest - lists_[k].begin();
    if (*least < 0) {
      throw ArgumentError(text("pairs: indices cannot be negative, but pair {} has {} = {}",
                               least - lists_[k].begin(), "ij"[k], *least));
    }
  }
}

void CheckedPairs::require_below(formulas::Category index, int64_t rows,
                                 const std::string& argument) const {
  const auto k = static_cast<size_t>(index);
  if (size() > 0 && lists_[k][largest_at_[k]] >= rows) {
    throw ArgumentError(text("pairs: pair {} has {} = {}, but argument '{}' has {} rows",
                             largest_at_[k], "ij"[k], lists_[k][largest_at_[k]], argument, rows));
  }
}

std::array<const int64_t*, 2> CheckedPairs::lists_on(Device device) const {
  if (device.kind == Device::Kind::Cpu || size() == 0) return {lists_[0].data(), lists_[1].data()};
  const std::scoped_lock lock(mutex_);
  std::array<const int64_t*, 2> lists{};
  for (size_t k = 0; k < 2; ++k) {
    cuda::DeviceBuffer& copy = on_gpus_[device.index][k];
    if (copy.data() == nullptr)
      copy =
          cuda::Gpu::get(device.index).upload_constant(lists_[k].data(), size() * sizeof(int64_t));
    lists[k] = static_cast<const int64_t*>(copy.data());
  }
  return lists;
}

}  // namespace runtime
}  // namespace kernfold
