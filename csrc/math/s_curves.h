// The S-shaped activations; CurveShape::kIncreasingS says what each promises.
// docs/internals/curves.md counts the roundings in each `at`.
#pragma once

#include "math/curve_shape.h"
#include "math/elementary.h"

namespace newise {

struct Tanh {
  static constexpr CurveShape kShape = CurveShape::kIncreasingS;
  static constexpr double kLevel = 0;

  template <class V>
  NEWISE_INLINE static Sample<V> at(V z) {
    using T = Scalar<V>;
    const V decay = exp_of_negative(T(2) * absolute(z));
    const V inverse = T(1) / (T(1) + decay);
    return {times_sign((T(1) - decay) * inverse, z), T(4) * decay * inverse * inverse};
  }

  // About where f' = slope on the concave side.
  template <class V>
  NEWISE_INLINE static V point_with(V slope) {
    using T = Scalar<V>;
    slope = clamped(slope, splat<V>(kSlopeFloor<T>), splat<V>(1));
    const V rise = T(1) + square_root(T(1) - slope);
    return T(0.5) * logarithm(rise * rise / slope);
  }
};

// sigmoid(z) = 1/2 + tanh(z/2)/2.
struct Sigmoid {
  static constexpr CurveShape kShape = CurveShape::kIncreasingS;
  static constexpr double kLevel = 0.5;

  template <class V>
  NEWISE_INLINE static Sample<V> at(V z) {
    using T = Scalar<V>;
    const Sample<V> half = Tanh::at(T(0.5) * z);
    return {T(0.5) * half.value, T(0.25) * half.slope};
  }

  template <class V>
  NEWISE_INLINE static V point_with(V slope) {
    using T = Scalar<V>;
    return T(2) * Tanh::point_with(T(4) * slope);
  }
};

struct Arctan {
  static constexpr CurveShape kShape = CurveShape::kIncreasingS;
  static constexpr double kLevel = 0;

  template <class V>
  NEWISE_INLINE static Sample<V> at(V z) {
    using T = Scalar<V>;
    return {times_sign(arctan_of_positive(absolute(z)), z), T(1) / (T(1) + z * z)};
  }

  template <class V>
  NEWISE_INLINE static V point_with(V slope) {
    using T = Scalar<V>;
    slope = clamped(slope, splat<V>(kSlopeFloor<T>), splat<V>(1));
    return square_root((T(1) - slope) / slope);
  }
};

}  // namespace newise
