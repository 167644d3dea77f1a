// The GPU's primitives; cpu/device.h documents each. A group is as many inputs as fit in memory,
// and one tile holds a whole dense layer of all of them, so that each product is one large GEMM.
// The tiles of a layer are walked side by side; see cuda/queue.h.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cmath>
#include <memory>
#include <vector>

#include "cuda/convolution.h"
#include "cuda/queue.h"
#include "engine.h"
#include "kernels/linear_neurons.h"
#include "walk/blocks.h"
#include "walk/plan.h"
#include "walk/team.h"

namespace newise::cuda {

template <class Launcher>
class GridDevice {
 public:
  // Makes a queue the one that this thread's devices and arrays use.
  class Use {
   public:
    explicit Use(Queue<Launcher>& queue) : previous_(std::exchange(current_, &queue)) {}
    Use(const Use&) = delete;
    ~Use() { current_ = previous_; }

   private:
    Queue<Launcher>* previous_;
  };

  template <class U>
  using Array = std::shared_ptr<U>;
  static constexpr bool kHostMemory = false;
  static constexpr int kMostParts = 32;  // as many as a warp has

  template <class T>
  struct Weights {
    Weights(const Node& of, Shape operand_shape) : node(of), operand(operand_shape) {
      std::vector<double> values(node.weight.begin(), node.weight.end());
      rounded = array_of(std::vector<T>(values.begin(), values.end()));
      signs = array_of(values);
      for (double& value : values) value = std::abs(value);
      sizes = array_of(values);
    }

    std::size_t bytes() const { return node.weight.size() * (sizeof(T) + 2 * sizeof(double)); }
    bool dense() const { return node.is_dense(); }

    const Node& node;
    Shape operand;
    Array<T> rounded;
    Array<double> signs, sizes;
  };

  template <class U>
  static Array<U> uninitialised(std::size_t count) {
    return count == 0 ? nullptr
                      : std::static_pointer_cast<U>(current_->allocate(count * sizeof(U)));
  }

  template <class U>
  static Array<U> zeros(std::size_t count) {
    Array<U> array = uninitialised<U>(count);
    clear(array.get(), count);
    return array;
  }

  template <class U>
  static Array<U> array_of(const std::vector<U>& values) {
    Array<U> array = uninitialised<U>(values.size());
    upload(array.get(), 0, values.data(), 0, values.size(), 1);
    current_->finish();
    return array;
  }

  // The source may also be on the device. It must stay as it is until the next download. A tile
  // copies nothing.
  template <class U>
  static void upload(U* to, std::size_t to_pitch, const U* from, std::size_t from_pitch,
                     std::size_t width, int lines) {
    if (width == 0 || lines == 0) return;
    if (lines == 1) to_pitch = from_pitch = width;
    current_->launcher().copy(to, to_pitch * sizeof(U), from, from_pitch * sizeof(U),
                              width * sizeof(U), lines);
  }

  template <class U>
  static void download(U* to, std::size_t to_pitch, const U* from, std::size_t from_pitch,
                       std::size_t width, int lines) {
    upload(to, to_pitch, from, from_pitch, width, lines);
    current_->finish();
  }

  template <class U>
  static void clear(U* data, std::size_t count) {
    if (count > 0) current_->add(count, Clear<U>{data});
  }

  // The rows of a convolution share a window, so more of them would mostly multiply zeros.
  template <class T>
  static int tile_rows(const Node& node) {
    return node.is_dense() ? 2 * std::clamp(node.shape.size(), 16, 512) : 64;
  }

  template <class T>
  static int padded_rows(int rows) {
    return rows;
  }

  // Blocks of several sizes may be free at once, and a wide convolution needs its taps.
  static std::size_t spare_slots(const Graph& graph) {
    std::size_t taps = 0;
    for (int at = 1; at < graph.size(); ++at) {
      const Node& node = graph[at];
      const Shape operand = graph.operand_shape(at);
      if (!is_wide(node, operand, node.shape.channels)) continue;
      taps = std::max(taps, std::size_t(node.shape.height) * node.shape.width *
                                node.stencil.taps() * operand.channels);
    }
    return 2 * taps + (graph.widest_cut() + 6) * std::size_t(graph.largest_node());
  }

  // Half of the memory is left for further tiles.
  static Plan plan(const Demand& demand, const Resources& resources) {
    constexpr std::size_t kMostInputs = 1 << 20;  // so that BLAS can count a tile's columns
    const std::size_t memory = resources.memory > 0 ? resources.memory : SIZE_MAX;
    const auto most = std::clamp<std::size_t>(demand.inputs_within(memory) / 2, 1, kMostInputs);
    const int groups = int((demand.inputs + most - 1) / most);
    const int group = padded(demand.inputs, groups) / groups;
    return {1, group, memory - demand.shared_bytes - group * demand.bytes_per_input};
  }

  // Calls body(tile) for each, and runs as many at once as `spare_bytes` hold.
  template <class Body>
  void for_tiles(int count, std::size_t spare_bytes, const Body& body) {
    tiles_ = count;
    current_->together(count, spare_bytes, [&](int tile) {
      taps_ = {};
      body(tile);
    });
  }

  // A row is spread only as far as it takes to fill a GPU, as each part has a total to add.
  int parts_for(std::size_t columns) const {
    constexpr std::size_t kAmpleThreads = 1 << 18;
    return int(std::clamp<std::size_t>(kAmpleThreads / (columns * tiles_), 1, kMostParts));
  }

  // It does not wait for the device, which has at most one pass to finish.
  void pace(double) { Team::checkpoint(); }

  // For a tile whose work goes on for much longer than a pass.
  void catch_up() { current_->catch_up(); }

  template <class Kernel>
  void for_neurons(int inputs, int size, const Kernel& kernel) {
    current_->launcher().launch(std::size_t(inputs) * size, EachNeuron<Kernel>{kernel, size});
  }

  template <class T, class Kernel>
  void for_rows(Grid grid, const Kernel& kernel) {
    add(EachRow<T, Kernel>{kernel, grid});
  }

  template <class T, class First, class Second>
  void for_rows(Grid grid, const First& first, const Second& second) {
    for_rows<T>(grid, Both<First, Second>{first, second});
  }

  // A dense layer's [output][input] weights are, to BLAS, a matrix of inputs x outputs.
  template <class T>
  void multiply_terms(const Weights<T>& weights, int inputs, const TermArrays& terms,
                      const TermArrays& sums) {
    const Shape operand = weights.operand, result = weights.node.shape;
    const auto listed = [](const Terms<double*>& each) {
      return std::array{each.centre, each.middle, each.radius, each.slack};
    };
    current_->together(4, SIZE_MAX, [&](int term) {
      const double* matrix = (term < 2 ? weights.signs : weights.sizes).get();
      double *from = listed(terms.arrays)[term], *to = listed(sums.arrays)[term];
      if (weights.dense()) {
        const ProductShape shape{result.size(),        inputs,
                                 operand.size(),       {operand.size(), true},
                                 {terms.pitch, false}, sums.pitch};
        current_->add(shape, Matrices<double>{matrix, from, to});
      } else {
        convolve<false>(weights, matrix,
                        {from, Window::whole(operand), 1, std::size_t(terms.pitch)},
                        {to, Window::whole(result), 1, std::size_t(sums.pitch)}, inputs);
      }
    });
  }

  template <class T>
  void multiply_back(const Weights<T>& weights, Grid grid, Block<T> from, Block<T> to) {
    multiply_rows<true>(weights, grid.columns(), from, to);
  }

  template <class T>
  void multiply_forward(const Weights<T>& weights, Grid grid, Block<T> from, Block<T> to) {
    multiply_rows<false>(weights, grid.columns(), from, to);
  }

 private:
  // With fewer channels, moving the taps through memory costs more than the product gains.
  static bool is_wide(const Node& node, Shape operand, int filters) {
    constexpr int kWide = 32;
    const bool is_plain = node.has_product() && !node.is_dense() && node.groups == 1;
    return is_plain && operand.channels >= kWide && filters >= kWide;
  }

  template <class Body>
  static void add(const Body& body) {
    current_->add(body.threads(), body);
  }

  // To BLAS, a block is a matrix of columns x slots.
  template <bool Backward, class T>
  void multiply_rows(const Weights<T>& weights, std::size_t columns, Block<T> from, Block<T> to) {
    if (!weights.dense()) {
      if (convolve_wide<Backward>(weights, columns, from, to)) return;
      return convolve<Backward>(weights, weights.rounded.get(),
                                {from.data, from.window, columns, 1},
                                {to.data, to.window, columns, 1}, columns);
    }
    const std::size_t input = element_at(weights.operand, (Backward ? to : from).window.place(0));
    const std::size_t output =
        element_at(weights.node.shape, (Backward ? from : to).window.place(0));
    const int m = int(columns), pitch = weights.operand.size();
    const ProductShape shape{m,          to.window.size(),  from.window.size(),
                             {m, false}, {pitch, Backward}, m};
    current_->add(shape,
                  Matrices<T>{from.data, weights.rounded.get() + output * pitch + input, to.data});
  }

  // Whether it did. A block is also a matrix of (positions x columns) x channels.
  template <bool Backward, class T>
  bool convolve_wide(const Weights<T>& weights, std::size_t columns, Block<T> from, Block<T> to) {
    const Block<T> operand = Backward ? to : from, result = Backward ? from : to;
    Taps<T, Backward> taps{weights.node.stencil, operand, result.window, nullptr, columns};
    const int filters = result.window.channels.size();
    const bool has_all = operand.window.channels.size() == weights.operand.channels;
    if (!is_wide(weights.node, weights.operand, filters) || !has_all ||
        columns * taps.positions() > INT_MAX)
      return false;
    taps_.reserve(std::bit_ceil(taps.size() * sizeof(T)));
    taps.taps = reinterpret_cast<T*>(taps_.get());
    const int m = int(columns) * taps.positions(),
              lines = weights.operand.channels * taps.stencil.taps();
    const T* matrix = weights.rounded.get() + std::size_t(result.window.channels.begin) * lines;
    if constexpr (Backward) {
      current_->add({m, lines, filters, {m, false}, {lines, true}, m},
                    Matrices<T>{result.data, matrix, taps.taps});
      add(taps);
    } else {
      add(taps);
      current_->add({m, filters, lines, {m, false}, {lines, false}, m},
                    Matrices<T>{taps.taps, matrix, result.data});
    }
    return true;
  }

  template <bool Backward, class T, class U>
  void convolve(const Weights<T>& weights, const U* values, Strided<U> from, Strided<U> to,
                std::size_t columns) {
    const Node& node = weights.node;
    add(Convolve<U, Backward>{values, node.stencil, node.shape.channels / node.groups,
                              weights.operand.channels / node.groups, from, to, columns});
  }

  static inline thread_local Queue<Launcher>* current_ = nullptr;
  int tiles_ = 1;
  Scratch<GridDevice, char> taps_;  // of one tile
};

}  // namespace newise::cuda
