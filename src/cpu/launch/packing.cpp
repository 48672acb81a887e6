#include "cpu/launch/packing.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <type_traits>

namespace kernfold::cpu {
namespace {

/// In integer code: GCC 12 has no _Float16 on Arm, and its run-time library is several times
/// slower.
struct Half {
  uint16_t bits;

  Half(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = wide & 0x7fffffffU;
    // Adding a half leaves a subnormal's digits, rounded, in the last bits.
    const uint32_t rounded = magnitude > 0x7f800000U    ? 0x7e00U
                             : magnitude >= 0x47800000U ? 0x7c00U
                             : magnitude >= 113U << 23
                                 ? (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1)) >> 13
                                 : std::bit_cast<uint32_t>(std::abs(value) + 0.5F) & 0x7ffU;
    bits = (wide >> 16 & 0x8000U) | rounded;
  }
  operator float() const {
    const uint32_t magnitude = bits & 0x7fffU;
    const float value = magnitude >= 0x7c00U ? std::bit_cast<float>(magnitude << 13 | 0x7f800000U)
                        : magnitude >= 0x400U
                            ? std::bit_cast<float>((magnitude << 13) + (112U << 23))
                            : static_cast<float>(magnitude) * 0x1p-24F;
    return bits == magnitude ? value : -value;
  }
};

struct BFloat {
  uint16_t bits;

  BFloat(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    bits = std::isnan(value) ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <typename StoredType, typename ComputedType>
struct Types {
  using Stored = StoredType;
  using Computed = ComputedType;
};

template <typename Work>
void with_types(DType dtype, Work work) {
  switch (dtype) {
    case DType::Float32: return work(Types<float, float>{});
    case DType::Float64: return work(Types<double, double>{});
    case DType::Float16: return work(Types<Half, float>{});
    case DType::BFloat16: return work(Types<BFloat, float>{});
    case DType::Int64:
    case DType::UInt64: return work(Types<int64_t, int64_t>{});
    case DType::Int32: return work(Types<int32_t, int64_t>{});
    case DType::Int16: return work(Types<int16_t, int64_t>{});
    case DType::Int8: return work(Types<int8_t, int64_t>{});
    case DType::UInt32: return work(Types<uint32_t, int64_t>{});
    case DType::UInt16: return work(Types<uint16_t, int64_t>{});
    case DType::UInt8:
    case DType::Bool: return work(Types<uint8_t, int64_t>{});
  }
}

/// Component `k` of an input that has no array, at this offset.
template <typename Computed>
Computed without_array(const double* numbers, int64_t k, int64_t offset) {
  if constexpr (std::is_integral_v<Computed>) {
    if (numbers != nullptr) std::memcpy(&offset, numbers, sizeof offset);
    return offset;
  }
  return static_cast<Computed>(numbers[k]);
}

template <typename T>
constexpr int64_t side = 16 / sizeof(T);

/// Of a square of one short vector each way. Its line k is at from(k), and its column k goes to
/// to(k).
template <typename T, typename From, typename To>
void transpose_square(From from, To to) {
  using Vector [[gnu::vector_size(16)]] = T;
  const auto read = [&](int64_t k) {
    Vector line;
    std::memcpy(&line, from(k), sizeof line);
    return line;
  };
  const auto write = [&](int64_t k, Vector column) { std::memcpy(to(k), &column, sizeof column); };
  const Vector a = read(0);
  const Vector b = read(1);
  if constexpr (side<T> == 2) {
    write(0, __builtin_shufflevector(a, b, 0, 2));
    write(1, __builtin_shufflevector(a, b, 1, 3));
  } else {
    const Vector c = read(2);
    const Vector d = read(3);
    const auto write_two = [&](int64_t k, Vector top, Vector bottom) {
      write(k, __builtin_shufflevector(top, bottom, 0, 1, 4, 5));
      write(k + 1, __builtin_shufflevector(top, bottom, 2, 3, 6, 7));
    };
    write_two(0, __builtin_shufflevector(a, b, 0, 4, 1, 5),
              __builtin_shufflevector(c, d, 0, 4, 1, 5));
    write_two(2, __builtin_shufflevector(a, b, 2, 6, 3, 7),
              __builtin_shufflevector(c, d, 2, 6, 3, 7));
  }
}

/// Between rows of an array and lanes, a cache line of every row at a time: to the lanes if the
/// array is const, and otherwise from them. Returns the number of components that it copied.
template <typename Element>
int64_t transpose(Element* data, int64_t row_stride, std::span<const int64_t> rows, int64_t dim,
                  const Packed lanes) {
  using T = std::remove_const_t<Element>;
  constexpr int64_t line = 64 / sizeof(T);
  if (lanes.row_step != sizeof(T) || rows.size() % side<T> != 0) return 0;
  const int64_t whole = dim < 4 ? 0 : dim / side<T> * side<T>;
  for (int64_t begin = 0; begin < whole; begin += line) {
    // The rows are more streams than the hardware follows.
    if (const int64_t ahead = begin + 2 * line; ahead < dim) {
      for (const int64_t row : rows) __builtin_prefetch(data + row * row_stride + ahead, 0, 2);
    }
    for (int64_t row = 0; row < std::ssize(rows); row += side<T>) {
      std::array<Element*, side<T>> starts;
      for (int64_t r = 0; r < side<T>; ++r) starts[r] = data + rows[row + r] * row_stride;
      for (int64_t k = begin; k < std::min(whole, begin + line); k += side<T>) {
        const auto in_array = [&](int64_t r) { return starts[r] + k; };
        const auto in_lanes = [&](int64_t c) {
          return lanes.data + row * sizeof(T) + (k + c) * lanes.component_step;
        };
        if constexpr (std::is_const_v<Element>) {
          transpose_square<T>(in_array, in_lanes);
        } else {
          transpose_square<T>(in_lanes, in_array);
        }
      }
    }
  }
  return whole;
}

}  // namespace

void pack(const plan::InputData& source, DType dtype, int64_t offset, const plan::Strides& strides,
          std::span<const int64_t> rows, int64_t dim, const Packed& to) {
  with_types(dtype, [=]<typename Stored, typename Computed>(Types<Stored, Computed>) {
    const auto* const data = static_cast<const Stored*>(source.data);
    const int64_t component_stride = strides.component;
    std::byte* row_start = to.data;
    constexpr int64_t shortest_worth_a_call = 8;
    if (std::is_same_v<Stored, Computed> && data != nullptr && dim >= shortest_worth_a_call &&
        component_stride == 1 && to.component_step == sizeof(Stored)) {
      for (const int64_t row : rows) {
        std::memcpy(row_start, data + offset + row * strides.row, dim * sizeof(Stored));
        row_start += to.row_step;
      }
      return;
    }
    // A store of bytes may alias anything that is not a local.
    const int64_t row_stride = strides.row;
    const int64_t row_step = to.row_step;
    const int64_t component_step = to.component_step;
    int64_t done = 0;
    if constexpr (std::is_same_v<Stored, Computed>) {
      if (data != nullptr && component_stride == 1)
        done = transpose(data + offset, row_stride, rows, dim, to);
    }
    const auto copy = [=](int64_t first, auto count, auto read) {
      std::byte* place = row_start + first * component_step;
      for (const int64_t row : rows) {
        for (int64_t k = 0; k < count; ++k) {
          // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8_t is a number here
          const auto value = static_cast<Computed>(read(row, first + k));
          std::memcpy(place + k * component_step, &value, sizeof value);
        }
        place += row_step;
      }
    };
    if (data == nullptr) {
      return copy(0, dim, [&](int64_t row, int64_t k) {
        return without_array<Computed>(source.numbers, k, offset + row * row_stride);
      });
    }
    const auto read = [=, first = data + offset](int64_t row, int64_t k) {
      return first[row * row_stride + k * component_stride];
    };
    with_short_length(dim - done, [&](auto count) { copy(done, count, read); });
  });
}

void unpack(const Packed& from, int64_t dim, void* target, DType dtype,
            std::span<const int64_t> rows) {
  with_types(dtype, [=]<typename Stored, typename Computed>(Types<Stored, Computed>) {
    auto* const data = static_cast<Stored*>(target);
    int64_t done = 0;
    if constexpr (std::is_same_v<Stored, Computed>) done = transpose(data, dim, rows, dim, from);
    with_short_length(dim - done, [=](auto count) {
      const std::byte* place = from.data + done * from.component_step;
      for (const int64_t row : rows) {
        for (int64_t k = 0; k < count; ++k) {
          Computed value;
          std::memcpy(&value, place + k * from.component_step, sizeof value);
          data[row * dim + done + k] = static_cast<Stored>(value);
        }
        place += from.row_step;
      }
    });
  });
}

}  // namespace kernfold::cpu
