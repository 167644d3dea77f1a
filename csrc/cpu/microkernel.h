// The one inner loop behind dense layers and convolutions, in either direction. Lanes run over rows
// or positions, and weights are broadcast, so nothing but the weights is ever packed.
#pragma once

#include <algorithm>
#include <span>

#include "cpu/simd.h"
#include "graph/window.h"

namespace newise::NEWISE_ISA {

// Outputs held at once. Two vectors of each, the two operands and a weight must fit the registers.
inline constexpr int kPanel = kRegisters == 32 ? 12 : 6;

// One position of a kernel along one axis, as offsets into the source and into a panel of weights.
struct Tap {
  std::ptrdiff_t source, weight;
};

// The channels that a compacted source keeps: those of position p are from starts[p] to
// starts[p + 1], and each has its offset into a tap's weights.
struct KeptChannels {
  const int *starts = nullptr, *offsets = nullptr;
};

// result[output] = sum over y taps, x taps and `depth` channels of weight * source, in that order.
template <class T>
struct Contraction {
  const T* source;
  std::ptrdiff_t source_step;  // between channels
  int depth;
  const T* weights;  // [tap][channel][kPanel]
  std::span<const Tap> y_taps, x_taps;
  T* result;
  std::ptrdiff_t result_step;  // between outputs
  KeptChannels kept{};         // With these, taps count the source's positions.
};

template <class T, int Outputs, int Vectors, bool Compact>
void contract(const Contraction<T>& job) {
  using V = Vector<T>;
  V sums[Outputs][Vectors] = {};
  const auto add = [&](const T* source, const T* weights) NEWISE_LAMBDA {
    V operands[Vectors];
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v) operands[v] = load<V>(source + v * kWidth<T>);
#pragma GCC unroll 12
    for (int output = 0; output < Outputs; ++output) {
      const V weight = splat<V>(weights[output]);
#pragma GCC unroll 2
      for (int v = 0; v < Vectors; ++v) sums[output][v] += weight * operands[v];
    }
  };
  const std::ptrdiff_t step = job.source_step;
  for (const Tap& y : job.y_taps) {
    for (const Tap& x : job.x_taps) {
      const std::ptrdiff_t position = y.source + x.source;
      const T* weights = job.weights + y.weight + x.weight;
      if constexpr (Compact) {
        const std::ptrdiff_t end = job.kept.starts[position + 1];
        for (std::ptrdiff_t at = job.kept.starts[position]; at < end; ++at) {
          add(job.source + at * Vectors * kWidth<T>, weights + job.kept.offsets[at]);
        }
      } else {
        for (int channel = 0; channel < job.depth; ++channel) {
          add(job.source + position + channel * step, weights + channel * kPanel);
        }
      }
    }
  }
  T* result = job.result;
  const std::ptrdiff_t result_step = job.result_step;
#pragma GCC unroll 12
  for (int output = 0; output < Outputs; ++output) {
#pragma GCC unroll 2
    for (int v = 0; v < Vectors; ++v)
      store(result + output * result_step + v * kWidth<T>, sums[output][v]);
  }
}

template <class T>
using Contract = void (*)(const Contraction<T>&);

template <class T, bool Compact = false, int Outputs = kPanel>
Contract<T> contraction_for(int outputs, int vectors) {
  if constexpr (Outputs > 1) {
    if (outputs < Outputs) return contraction_for<T, Compact, Outputs - 1>(outputs, vectors);
  }
  return vectors == 2 ? contract<T, Outputs, 2, Compact> : contract<T, Outputs, 1, Compact>;
}

// Weights as [group][panel of outputs][tap][source channel][kPanel].
template <class T>
class Panels {
 public:
  struct Sizes {
    int groups, outputs, sources, taps;  // outputs and sources within one group
  };

  Panels() = default;

  // weight(group, output, source, tap) gives each entry.
  template <class Weight>
  Panels(Sizes sizes, Weight weight)
      : sizes_(sizes), panels_((sizes.outputs + kPanel - 1) / kPanel), data_(aligned<T>(size())) {
    T* next = data_.get();
    for (int group = 0; group < sizes.groups; ++group) {
      for (int first = 0; first < sizes.outputs; first += kPanel) {
        for (int tap = 0; tap < sizes.taps; ++tap) {
          for (int source = 0; source < sizes.sources; ++source) {
            for (int output = first; output < first + kPanel; ++output) {
              *next++ = output < sizes.outputs ? T(weight(group, output, source, tap)) : 0;
            }
          }
        }
      }
    }
  }

  const Sizes& sizes() const { return sizes_; }
  std::ptrdiff_t tap_step() const { return std::ptrdiff_t(sizes_.sources) * kPanel; }
  std::size_t size() const {
    return std::size_t(sizes_.groups) * panels_ * sizes_.taps * tap_step();
  }

  // Calls visit(outputs, sources, weights) for runs of `outputs` that lie in one panel, with the
  // part of `sources` that is in their group. Channels count through all groups.
  template <class Visit>
  void for_each(Span outputs, Span sources, Visit visit) const {
    for (int first = outputs.begin; first < outputs.end;) {
      const int group = first / sizes_.outputs, output = first % sizes_.outputs;
      const int count =
          std::min({kPanel - output % kPanel, sizes_.outputs - output, outputs.end - first});
      const Span own{group * sizes_.sources, (group + 1) * sizes_.sources};
      const Span used = own.within(sources);
      const std::ptrdiff_t panel = std::ptrdiff_t(group) * panels_ + output / kPanel;
      const std::ptrdiff_t skipped = used.size() > 0 ? used.begin - own.begin : 0;
      visit(Span{first, first + count}, used.size() > 0 ? used : Span{sources.begin, sources.begin},
            data_.get() + panel * sizes_.taps * tap_step() + skipped * kPanel + output % kPanel);
      first += count;
    }
  }

 private:
  Sizes sizes_{};
  int panels_ = 0;
  Aligned<T> data_;
};

}  // namespace newise::NEWISE_ISA
