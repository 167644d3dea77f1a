// Carries offsets forward, one point for each row. These only guide searches: no proof uses them.
#pragma once

#include "kernels/ball.h"

namespace newise {

// Replaces coefficients at the input by the point of the region where they give the most.
template <class T>
struct FindWorstInput {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> input;
  Block<T> block;
  Ball ball;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    // Only in a box does each element's place not depend on the others.
    if (ball.norm != Norm::kInfinity && lanes.part > 0) return;
    if (ball.norm != Norm::kInfinity) lanes.parts = 1;
    BallRows<T, V>(input, block, lanes, ball.norm)
        .replace_by_worst_point(splat<V>(ball.radii[lanes.input]), ball.limited);
  }
};

template <class T>
struct MapValues {
  static constexpr bool kVectorised = true, kSpreads = true;
  Shape shape;
  Block<T> from, to;
  const Place* origins;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    lanes.for_each<V>(to.window, shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const Place origin = origins[element];
      store(to.data + lanes.at(slot),
            origin.channel < 0 ? V{} : load<V>(from.data + lanes.at(from.window.slot(origin))));
    });
  }
};

// `from` covers `to`.
template <class T>
struct AddValues {
  static constexpr bool kVectorised = true, kSpreads = true;
  Block<T> from, to;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    lanes.for_each<V>(to.window, Shape{}, [&](int slot, int, Place place) NEWISE_LAMBDA {
      add_to(to.data + lanes.at(slot), load<V>(from.data + lanes.at(from.window.slot(place))));
    });
  }
};

}  // namespace newise
