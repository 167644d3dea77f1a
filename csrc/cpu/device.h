// The CPU's primitives: one thread's view of the device. A group is a single input and a tile is
// two vectors of rows, so that a tile's whole walk stays in that thread's cache.
#pragma once

#include <algorithm>
#include <cstring>

#include "cpu/row_products.h"
#include "cpu/term_products.h"
#include "engine.h"
#include "walk/plan.h"
#include "walk/team.h"

namespace newise::NEWISE_ISA {

class CpuDevice {
 public:
  template <class U>
  using Array = Aligned<U>;
  template <class T>
  using Weights = PackedWeights<T>;
  // Whether the walk may read this device's memory itself.
  static constexpr bool kHostMemory = true;
  static constexpr int kMostParts = 1;  // see Grid

  template <class U>
  static Array<U> uninitialised(std::size_t count) {
    return aligned<U>(count);
  }

  template <class U>
  static Array<U> zeros(std::size_t count) {
    Array<U> array = aligned<U>(count);
    std::fill_n(array.get(), count, U{});
    return array;
  }

  template <class U>
  static Array<U> array_of(const std::vector<U>& values) {
    Array<U> array = aligned<U>(values.size());
    std::ranges::copy(values, array.get());
    return array;
  }

  // Copies `lines` runs of `width` values from the host; `download` copies to it.
  template <class U>
  void upload(U* to, std::size_t to_pitch, const U* from, std::size_t from_pitch, std::size_t width,
              int lines) {
    for (int line = 0; line < lines; ++line) {
      std::copy_n(from + line * from_pitch, width, to + line * to_pitch);
    }
  }

  template <class U>
  void download(U* to, std::size_t to_pitch, const U* from, std::size_t from_pitch,
                std::size_t width, int lines) {
    upload(to, to_pitch, from, from_pitch, width, lines);
  }

  template <class U>
  void clear(U* data, std::size_t count) {
    std::memset(data, 0, count * sizeof(U));
  }

  // The most rows of this node that one tile should hold, for each input.
  template <class T>
  static int tile_rows(const Node&) {
    return 2 * kWidth<T>;
  }

  template <class T>
  static int padded_rows(int rows) {
    return padded(rows, kWidth<T>);
  }

  // The numbers for each row that its products need, beside the blocks.
  static std::size_t spare_slots(const Graph&) { return 0; }

  static Plan plan(const Demand& demand, const Resources& resources) {
    // Starting a thread costs about as much as this many multiplications.
    constexpr double kWorthAThread = 4e6;
    double threads = std::min<double>(resources.threads,
                                      1 + demand.inputs * demand.work_per_input / kWorthAThread);
    if (resources.memory > 0) {
      threads = std::min<double>(threads, demand.inputs_within(resources.memory));
    }
    return {.threads = std::max(1, static_cast<int>(threads)), .group = 1};
  }

  // Comes before about this many multiplications, and may throw Stopped. A checkpoint reads the
  // clock, so small steps share one.
  void pace(double products) {
    constexpr double kWorthACheckpoint = 4e6;
    if ((unchecked_ += products) < kWorthACheckpoint) return;
    unchecked_ = 0;
    Team::checkpoint();
  }

  // A vectorised kernel may also be called for the padding after the last element.
  template <class Kernel>
  __attribute__((noinline)) void for_neurons(int inputs, int size, const Kernel kernel) {
    using V = std::conditional_t<Kernel::kVectorised, Vector<double>, double>;
    for (int input = 0; input < inputs; ++input) {
      for (int element = 0; element < size; element += kLanes<V>) {
        kernel.template run<V>(input, element);
      }
    }
  }

  template <class T, class Kernel>
  __attribute__((noinline)) void for_rows(Grid grid, const Kernel kernel) {
    using V = std::conditional_t<Kernel::kVectorised, Vector<T>, T>;
    for (int row = 0; row < grid.rows; row += kLanes<V>) {
      kernel.template run<V>(Lanes{0, row, std::size_t(row), std::size_t(grid.rows)});
    }
  }

  template <class T, class First, class Second>
  void for_rows(Grid grid, const First& first, const Second& second) {
    for_rows<T>(grid, first);
    for_rows<T>(grid, second);
  }

  // Products may sum in any order, but must use IEEE arithmetic of their own precision.
  template <class T>
  void multiply_terms(const Weights<T>& weights, int, const TermArrays& terms,
                      const TermArrays& sums) {
    term_products_.multiply(weights, terms, sums);
  }

  // Overwrites `to`, the field of `from`. A dense node's windows are contiguous.
  template <class T>
  void multiply_back(const Weights<T>& weights, Grid grid, Block<T> from, Block<T> to) {
    row_products_.multiply_back(weights, grid.rows, from, to);
  }

  // Overwrites `to`, whose field `from` covers, and adds no bias.
  template <class T>
  void multiply_forward(const Weights<T>& weights, Grid grid, Block<T> from, Block<T> to) {
    row_products_.multiply_forward(weights, grid.rows, from, to);
  }

 private:
  TermProducts term_products_;
  RowProducts row_products_;
  double unchecked_ = 0;
};

}  // namespace newise::NEWISE_ISA
