// Multiplies a block of rows by a node's weights.
#pragma once

#include <vector>

#include "cpu/weights.h"

namespace newise::NEWISE_ISA {

// For each coordinate of the block being written, the taps that reach it from the block being read.
class AxisTaps {
 public:
  struct Steps {
    std::ptrdiff_t source, weight;
  };

  void find(const Slide& slide, Span inputs, Span outputs, bool backward, Steps steps) {
    const int written = (backward ? inputs : outputs).size();
    kernel_ = slide.kernel;
    taps_.resize(std::size_t(written) * kernel_);
    counts_.assign(written, 0);
    for (int tap = 0; tap < kernel_; ++tap) {
      for (int output = outputs.begin; output < outputs.end; ++output) {
        const int input = slide.input(output, tap);
        if (!inputs.holds(input)) continue;
        const int in = input - inputs.begin, out = output - outputs.begin;
        const std::size_t to = backward ? in : out;
        taps_[to * kernel_ + counts_[to]++] = {(backward ? out : in) * steps.source,
                                               tap * steps.weight};
      }
    }
  }

  std::span<const Tap> operator[](std::size_t at) const {
    return {taps_.data() + at * kernel_, counts_[at]};
  }

 private:
  int kernel_ = 0;
  std::vector<Tap> taps_;
  std::vector<std::size_t> counts_;
};

// A block as [position][channel][row], without the elements at which every row is zero, as they are
// behind a ReLU that is off. A wide layer also reads it in order, which the cache likes.
class CompactBlock {
 public:
  // Judged by a sample of the first row.
  template <class T>
  static bool seems_sparse(const Block<T>& block, std::ptrdiff_t rows) {
    const int size = block.window.size(), step = size / 32 | 1;
    int zeros = 0;
    for (int slot = 0; slot < size; slot += step) zeros += block.data[slot * rows] == 0;
    return 8 * zeros * step > size;
  }

  template <class T>
  const T* fill(const Block<T>& block, std::ptrdiff_t rows) {
    using V = Vector<T>;
    const int channels = block.window.channels.size();
    const int positions = block.window.ys.size() * block.window.xs.size();
    const std::size_t elements = block.window.size(), bytes = elements * rows * sizeof(T);
    if (bytes > bytes_) data_ = aligned<std::byte>(bytes), bytes_ = bytes;
    if (elements > offsets_.size()) offsets_.resize(elements);
    starts_.resize(positions + 1);
    T* data = reinterpret_cast<T*>(data_.get());
    int* offsets = offsets_.data();
    std::ptrdiff_t kept = 0;
    for (int position = 0; position < positions; ++position) {
      for (int channel = 0; channel < channels; ++channel) {
        const T* from = block.data + (std::ptrdiff_t(channel) * positions + position) * rows;
        const V first = load<V>(from), last = load<V>(from + rows - kWidth<T>);
        store(data + kept * rows, first);
        store(data + (kept + 1) * rows - kWidth<T>, last);
        offsets[kept] = channel * kPanel;
        kept += any((reinterpret<Bits<V>>(first) | reinterpret<Bits<V>>(last)) << 1);
      }
      starts_[position + 1] = int(kept);
    }
    return data;
  }

  KeptChannels kept() const { return {starts_.data(), offsets_.data()}; }

 private:
  Aligned<std::byte> data_;
  std::size_t bytes_ = 0;
  std::vector<int> starts_, offsets_;
};

class RowProducts {
 public:
  template <class T>
  void multiply_back(const PackedWeights<T>& weights, int rows, Block<T> from, Block<T> to) {
    if (weights.dense) {
      from.window = as_channels(weights.result, from.window);
      to.window = as_channels(weights.operand, to.window);
    }
    multiply(weights.backward, weights.stencil, true, rows, from, to);
  }

  template <class T>
  void multiply_forward(const PackedWeights<T>& weights, int rows, Block<T> from, Block<T> to) {
    if (weights.dense) {
      from.window = as_channels(weights.operand, from.window);
      to.window = as_channels(weights.result, to.window);
    }
    multiply(weights.forward, weights.stencil, false, rows, from, to);
  }

 private:
  // Compacting an element costs about as much as five of its products.
  static constexpr int kUsesWorthCompacting = 48;

  // A contiguous window as channels of an image with one pixel.
  static Window as_channels(Shape shape, const Window& window) {
    const int first = element_at(shape, {window.channels.begin, window.ys.begin, window.xs.begin});
    return {{first, first + window.size()}, {0, 1}, {0, 1}};
  }

  template <class T>
  void multiply(const Panels<T>& panels, const Stencil& stencil, bool backward, std::ptrdiff_t rows,
                const Block<T>& from, const Block<T>& to) {
    const Window &read = from.window, &written = to.window;
    const Window &inputs = backward ? written : read, &outputs = backward ? read : written;
    const bool compacts = panels.sizes().groups == 1 &&
                          written.channels.size() * stencil.taps() >= kUsesWorthCompacting &&
                          CompactBlock::seems_sparse(from, rows);
    const std::ptrdiff_t position = compacts ? 1 : rows;
    ys_.find(stencil.y, inputs.ys, outputs.ys, backward,
             {read.xs.size() * position, stencil.x.kernel * panels.tap_step()});
    xs_.find(stencil.x, inputs.xs, outputs.xs, backward, {position, panels.tap_step()});

    const T* source = compacts ? compact_.fill(from, rows) : from.data;
    Contraction<T> job{};
    job.kept = compact_.kept();
    job.source_step = rows * read.ys.size() * read.xs.size();
    job.result_step = rows * written.ys.size() * written.xs.size();
    panels.for_each(written.channels, read.channels, [&](Span run, Span sources, const T* weights) {
      const Contract<T> contract =
          (compacts ? contraction_for<T, true> : contraction_for<T>)(run.size(),
                                                                     int(rows) / kWidth<T>);
      job.source = source + (sources.begin - read.channels.begin) * job.source_step;
      job.depth = sources.size();
      job.weights = weights;
      job.result = to.data + (run.begin - written.channels.begin) * job.result_step;
      for (int y = 0; y < written.ys.size(); ++y) {
        job.y_taps = ys_[y];
        for (int x = 0; x < written.xs.size(); ++x, job.result += rows) {
          job.x_taps = xs_[x];
          contract(job);
        }
      }
    });
  }

  AxisTaps ys_, xs_;
  CompactBlock compact_;
};

}  // namespace newise::NEWISE_ISA
