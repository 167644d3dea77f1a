// The convex activations; CurveShape says what each promises.
// docs/internals/curves.md counts the roundings in ELU and softplus.
#pragma once

#include "math/curve_shape.h"
#include "math/elementary.h"

namespace newise {

// ReLU, with slope `leak` below zero.
struct Hinge {
  static constexpr CurveShape kShape = CurveShape::kHinge;

  template <class V>
  NEWISE_INLINE static V at(V z, Scalar<V> leak) {
    return z > Scalar<V>(0) ? z : (leak == 0 ? V{} : leak * z);
  }
};

// z above zero, and exp(z) - 1 below. Import builds any other alpha from this and ReLU: above 1
// the curve would not be convex, and below 0 not increasing.
struct Elu {
  static constexpr CurveShape kShape = CurveShape::kIncreasingConvex;

  template <class V>
  NEWISE_INLINE static Sample<V> at(V z) {
    using T = Scalar<V>;
    const V decay = exp_of_negative(absolute(z));
    return {z > T(0) ? z : decay - T(1), z > T(0) ? splat<V>(1) : decay};
  }
};

// ln(1 + exp(z)) = max(z, 0) + ln(1 + exp(-|z|)).
struct Softplus {
  static constexpr CurveShape kShape = CurveShape::kIncreasingConvex;

  template <class V>
  NEWISE_INLINE static Sample<V> at(V z) {
    using T = Scalar<V>;
    const V decay = exp_of_negative(absolute(z));
    return {larger(z, V{}) + log_of_one_plus(decay),
            (z > T(0) ? splat<V>(1) : decay) / (T(1) + decay)};
  }
};

}  // namespace newise
