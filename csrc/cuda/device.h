// The GPU's primitives; cpu/device.h documents each. A group is as many inputs as fit in memory,
// and one tile holds a whole dense layer of all of them, so that each product is one large GEMM.
//
// A Launcher has allocate, clear, copy, launch and multiply, all in the order of one stream.
#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <vector>

#include "cuda/convolution.h"
#include "cuda/grid.h"
#include "engine.h"
#include "kernels/linear_neurons.h"
#include "walk/plan.h"
#include "walk/team.h"

namespace newise::cuda {

template <class Launcher>
class GridDevice {
 public:
  // Makes a launcher the one that this thread's devices and arrays use.
  class Use {
   public:
    explicit Use(Launcher& launcher) : previous_(std::exchange(current_, &launcher)) {}
    Use(const Use&) = delete;
    ~Use() { current_ = previous_; }

   private:
    Launcher* previous_;
  };

  template <class U>
  using Array = std::shared_ptr<U>;
  static constexpr bool kHostMemory = false;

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

  // The source may also be on the device. It must stay as it is until the next download.
  template <class U>
  static void upload(U* to, std::size_t to_pitch, const U* from, std::size_t from_pitch,
                     std::size_t width, int lines) {
    if (width == 0 || lines == 0) return;
    if (lines == 1) to_pitch = from_pitch = width;
    current_->copy(to, to_pitch * sizeof(U), from, from_pitch * sizeof(U), width * sizeof(U),
                   lines);
  }

  template <class U>
  static void download(U* to, std::size_t to_pitch, const U* from, std::size_t from_pitch,
                       std::size_t width, int lines) {
    upload(to, to_pitch, from, from_pitch, width, lines);
    current_->finish();
  }

  template <class U>
  static void clear(U* data, std::size_t count) {
    if (count > 0) current_->clear(data, count * sizeof(U));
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

  static Plan plan(const Demand& demand, const Resources& resources) {
    // A group of this size fills any current GPU, and its buffers are kept between calls.
    constexpr std::size_t kAmpleBytes = std::size_t{4} << 30;
    std::size_t most = std::max<std::size_t>(1, kAmpleBytes / demand.bytes_per_input);
    if (resources.memory > 0) most = std::min(most, demand.inputs_within(resources.memory));
    const int groups = int((demand.inputs + most - 1) / most);
    return {.threads = 1, .group = padded(demand.inputs, groups) / groups};
  }

  // Launches only queue work, which nothing can take back. Waiting keeps that queue short, and so
  // rarely that the device is seldom idle. A step with few threads is slow for its size.
  void pace(double products) {
    constexpr double kMostProducts = 2e10, kMostSteps = 128;
    if ((queued_ += products / kMostProducts + 1 / kMostSteps) < 1) return;
    queued_ = 0;
    current_->finish();
    Team::checkpoint();
  }

  template <class Kernel>
  void for_neurons(int inputs, int size, const Kernel& kernel) {
    current_->launch(std::size_t(inputs) * size, EachNeuron<Kernel>{kernel, size});
  }

  template <class T, class Kernel>
  void for_rows(Grid grid, const Kernel& kernel) {
    current_->launch(grid.columns(), EachRow<T, Kernel>{kernel, grid});
  }

  // A dense layer's [output][input] weights are, to BLAS, a matrix of inputs x outputs.
  template <class T>
  void multiply_terms(const Weights<T>& weights, int inputs, const TermArrays& terms,
                      const TermArrays& sums) {
    const Shape operand = weights.operand, result = weights.node.shape;
    const auto multiply = [&](const double* matrix, double* from, double* to) {
      if (weights.dense()) {
        current_->multiply(MatrixProduct<double>{result.size(),
                                                 inputs,
                                                 operand.size(),
                                                 {matrix, operand.size(), true},
                                                 {from, terms.pitch, false},
                                                 to,
                                                 sums.pitch});
      } else {
        convolve<false>(weights, matrix,
                        {from, Window::whole(operand), 1, std::size_t(terms.pitch)},
                        {to, Window::whole(result), 1, std::size_t(sums.pitch)}, inputs);
      }
    };
    multiply(weights.signs.get(), terms.arrays.centre, sums.arrays.centre);
    multiply(weights.signs.get(), terms.arrays.middle, sums.arrays.middle);
    multiply(weights.sizes.get(), terms.arrays.radius, sums.arrays.radius);
    multiply(weights.sizes.get(), terms.arrays.slack, sums.arrays.slack);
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
  // To BLAS, a block is a matrix of columns x slots.
  template <bool Backward, class T>
  void multiply_rows(const Weights<T>& weights, std::size_t columns, Block<T> from, Block<T> to) {
    if (!weights.dense()) {
      return convolve<Backward>(weights, weights.rounded.get(),
                                {from.data, from.window, columns, 1},
                                {to.data, to.window, columns, 1}, columns);
    }
    const std::size_t input = element_at(weights.operand, (Backward ? to : from).window.place(0));
    const std::size_t output =
        element_at(weights.node.shape, (Backward ? from : to).window.place(0));
    const int m = int(columns), pitch = weights.operand.size();
    current_->multiply(
        MatrixProduct<T>{m,
                         to.window.size(),
                         from.window.size(),
                         {from.data, m, false},
                         {weights.rounded.get() + output * pitch + input, pitch, Backward},
                         to.data,
                         m});
  }

  template <bool Backward, class T, class U>
  void convolve(const Weights<T>& weights, const U* values, Strided<U> from, Strided<U> to,
                std::size_t columns) {
    const Node& node = weights.node;
    const Convolve<U, Backward> kernel{values,
                                       node.stencil,
                                       node.shape.channels / node.groups,
                                       weights.operand.channels / node.groups,
                                       from,
                                       to,
                                       columns};
    current_->launch(kernel.threads(), kernel);
  }

  static inline thread_local Launcher* current_ = nullptr;
  double queued_ = 0;  // as a share of what may be
};

}  // namespace newise::cuda
