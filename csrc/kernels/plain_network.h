// The network itself and its gradient, at one point for each row. No proof uses them.
#pragma once

#include "graph/graph.h"
#include "kernels/rows.h"

namespace newise {

template <class T, class Curve>
struct EvaluateActivation {
  static constexpr bool kVectorised = true, kSpreads = true;
  Curve curve;
  Layer<T> operand, layer;
  Block<T> values;
  T* slopes;
  T leak, dead_slope;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    lanes.for_each<V>(values.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const V z = load<V>(values.data + lanes.at(slot)) + T(operand.centre[start + element]);
      double centre = layer.centre[start + element];
      Sample<V> found;
      if constexpr (kIsHinge<Curve>) {
        found = {Hinge::at(z, leak),
                 z > T(0) ? splat<V>(1) : splat<V>(leak == 0 ? dead_slope : leak)};
      } else {
        found = curve.at(z);
        if constexpr (kIsSCurve<Curve>) centre -= Curve::kLevel;
      }
      store(values.data + lanes.at(slot), found.value - T(centre));
      store(slopes + lanes.at(slot), found.slope);
    });
  }
};

template <class T>
struct ApplySlopes {
  static constexpr bool kVectorised = true, kSpreads = true;
  Block<T> block;
  const T* slopes;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const Span slots = lanes.share<V>(block.window.size());
    for (int slot = slots.begin; slot < slots.end; ++slot) {
      T* at = block.data + lanes.at(slot);
      store(at, load<V>(at) * load<V>(slopes + lanes.at(slot)));
    }
  }
};

// Keeps the values whose offsets these are.
template <class T>
struct NoteValues {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> offsets;
  T* values;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const double* centres = layer.centre + layer.start(lanes.input);
    lanes.for_each<V>(offsets.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      store(values + lanes.at(slot), load<V>(offsets.data + lanes.at(slot)) + T(centres[element]));
    });
  }
};

// Forward, multiplies the factors' values. Backward, sends the gradient to each; `gradients` are
// then zero on entry.
template <class T, bool Forward>
struct RouteProduct {
  static constexpr bool kVectorised = true;
  Pairing pairing;
  Layer<T> layer;
  const T* values[2];
  T* gradients[2];
  Block<T> block;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const double* centres = layer.centre + layer.start(lanes.input);
    block.window.for_each(layer.shape, [&](int slot, int element, Place place) NEWISE_LAMBDA {
      V own = Forward ? splat<V>(-centres[element]) : load<V>(block.data + lanes.at(slot));
      pairing.for_terms(block.window, place, [&](Term term) NEWISE_LAMBDA {
        const std::size_t i = lanes.at(term.slots[0]), j = lanes.at(term.slots[1]);
        const V left = load<V>(values[0] + i), right = load<V>(values[1] + j);
        if constexpr (Forward) {
          own += left * right;
        } else {
          add_to(gradients[0] + i, own * right);
          add_to(gradients[1] + j, own * left);
        }
      });
      if constexpr (Forward) store(block.data + lanes.at(slot), own);
    });
  }
};

// Forward, notes which tap wins for each row. Backward, sends the gradient there; `inputs` is then
// zero on entry.
template <class T, bool Forward>
struct RoutePool {
  static constexpr bool kVectorised = true;
  Layer<T> operand, layer;
  Stencil stencil;
  Block<T> inputs, outputs;
  T* winners;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const double* centres = operand.centre + operand.start(lanes.input);
    outputs.window.for_each(layer.shape, [&](int slot, int element, Place place) NEWISE_LAMBDA {
      const double centre = layer.centre[layer.start(lanes.input) + element];
      V value = Forward ? splat<V>(-kHuge<T>) : load<V>(outputs.data + lanes.at(slot));
      V winner = Forward ? V{} : load<V>(winners + lanes.at(slot));
      for (int tap = 0; tap < stencil.taps(); ++tap) {
        const Place from = stencil.input(place, tap);
        if (!inputs.window.holds(from)) continue;
        T* at = inputs.data + lanes.at(inputs.window.slot(from));
        if constexpr (Forward) {
          const V rival = load<V>(at) + T(centres[element_at(operand.shape, from)] - centre);
          winner = rival > value ? splat<V>(tap) : winner;
          value = larger(rival, value);
        } else {
          add_to(at, winner == T(tap) ? value : V{});
        }
      }
      if constexpr (Forward) {
        store(outputs.data + lanes.at(slot), value);
        store(winners + lanes.at(slot), winner);
      }
    });
  }
};

}  // namespace newise
