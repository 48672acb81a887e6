#include "sparsity.hpp"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "runtime/sparsity/sparsity.hpp"

namespace kernfold::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;
using runtime::Sparsity;

using Integers = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Spans = nb::ndarray<const int64_t, nb::shape<-1, 2>, nb::c_contig, nb::device::cpu>;
using Half = std::optional<std::tuple<Spans, Integers, Spans>>;

std::vector<int64_t> copy_of(const Integers& array) {
  return {array.data(), array.data() + array.size()};
}

std::vector<std::array<int64_t, 2>> copy_of(const Spans& array) {
  std::vector<std::array<int64_t, 2>> spans(array.shape(0));
  for (size_t k = 0; k < spans.size(); ++k) spans[k] = {array(k, 0), array(k, 1)};
  return spans;
}

std::optional<BlockList> block_list(const Half& half) {
  if (!half) return std::nullopt;
  return BlockList{copy_of(std::get<0>(*half)), copy_of(std::get<1>(*half)),
                   copy_of(std::get<2>(*half))};
}

struct IndexMemo {
  std::shared_ptr<Sparsity::Memo> memo = std::make_shared<Sparsity::Memo>();
};

/// The library lets go of it on any thread, without the interpreter's lock.
std::shared_ptr<const void> shared(nb::object owner) {
  return {owner.release().ptr(), [](PyObject* object) {
            if (!nb::is_alive()) return;
            const nb::gil_scoped_acquire locked;
            Py_DECREF(object);
          }};
}

/// See Ranges.on_gpu in _core.pyi.
template <typename Public>
Public on_gpu(int gpu, uintptr_t address, const std::vector<int64_t>& lengths,
              const IndexMemo& memo, nb::object owner) {
  Sparsity::OnGpu live{.gpu = gpu, .owner = shared(std::move(owner))};
  const auto* next = std::bit_cast<const int64_t*>(address);
  for (size_t k = 0; k < lengths.size(); ++k) {
    const int64_t width = std::is_same_v<Public, Ranges> && k % 3 != 1 ? 2 : 1;
    live.arrays.at(k) = next;
    live.lengths.at(k) = lengths[k];
    next += std::max<int64_t>(lengths[k], 0) * width;
  }
  return Sparsity::wrapped<Public>({memo.memo, std::move(live)});
}

}  // namespace

void bind_sparsity(nb::module_& module) {
  nb::class_<IndexMemo>(module, "IndexMemo").def(nb::init<>());
  nb::class_<Ranges>(module, "Ranges")
      .def(
          "__init__",
          [](Ranges* self, const Half& by_i, const Half& by_j) {
            new (self) Ranges(block_list(by_i), block_list(by_j));
          },
          "by_i"_a.none(), "by_j"_a.none())
      .def_static("on_gpu", on_gpu<Ranges>);
  nb::class_<PairList>(module, "PairList")
      .def("__init__", [](PairList* self, const Integers& i,
                          const Integers& j) { new (self) PairList(copy_of(i), copy_of(j)); })
      .def("window", Sparsity::window)
      .def_static("on_gpu", on_gpu<PairList>);
}

}  // namespace kernfold::python
