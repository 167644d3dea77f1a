// What a curve declares about itself. Its lines and intervals are sound only if that is true, so
// there is no default, and a test checks each declaration in high precision.
#pragma once

#include <concepts>

#include "math/rounding.h"

namespace newise {

// Intervals take an increasing curve's range from its ends, and math/lines.h needs to know where it
// is convex and where concave.
enum class CurveShape {
  // kLevel plus an odd, increasing function f that is bounded by 2 and concave above zero. `at`
  // gives f within kCurveError roundoffs, and `point_with` about inverts f' above zero.
  kIncreasingS,
  // Convex and increasing, with a continuous slope of at most 1. `at` gives f within kCurveError
  // roundoffs of 1 + |f|.
  kIncreasingConvex,
  // z above zero and leak * z below. It is convex, as leak <= 1, but falls if leak < 0.
  kHinge,
  // Any curve that is continuous on its Support, or else a Staircase. `bends` includes the points
  // where its curvature changes sign, each within 2 roundoffs, and its slope is at most 2 there. A
  // curve with over two bends stays within 1 of zero. `at` has the declared Accuracy.
  kBending
};

// Where a bending curve is defined. Subnormal numbers are neither positive nor negative enough.
enum class Support { kAll, kNotNegative, kPositive, kNotZero };

// `at` gives f within kBendingError roundoffs of scale + |f|, and f' within as many of scale +
// |f'|.
enum class Accuracy {
  kAbsolute,  // The scale is 1 + |z|.
  kRelative   // The scale is kLeastScale, and any bend is at zero.
};

template <Support Where, Accuracy How>
struct Promises {
  static constexpr Support kSupport = Where;
  static constexpr Accuracy kAccuracy = How;
};

template <class V>
struct Sample {
  V value, slope;
};

// `at` gives f' within this many roundoffs of itself, plus kSlopeFloor.
// docs/internals/curves.md derives 11 for slopes and 7 for values. A new curve needs its own rows.
inline constexpr int kCurveError = 24;

inline constexpr int kBendingError = 1024;
inline constexpr double kLeastScale = 0x1p-50;

template <class T>
inline constexpr T kSlopeFloor = kTiny<T> * 65536;

struct Hinge;

template <class Curve>
concept HasShape = std::same_as<decltype(Curve::kShape), const CurveShape>;

template <class Curve>
struct Declared {
  static_assert(HasShape<Curve>, "a curve must declare its shape, as a constant CurveShape kShape");
  static constexpr CurveShape kShape = Curve::kShape;
  static_assert(kShape != CurveShape::kHinge || std::same_as<Curve, Hinge>,
                "the lines of a hinge hold only for ReLU and leaky ReLU");
};

// Code that relies on a shape asserts the last one that it handles, so that a new shape is refused.
template <class Curve>
inline constexpr bool kIsSCurve = Declared<Curve>::kShape == CurveShape::kIncreasingS;

template <class Curve>
inline constexpr bool kIsConvex = Declared<Curve>::kShape == CurveShape::kIncreasingConvex;

template <class Curve>
inline constexpr bool kIsHinge = Declared<Curve>::kShape == CurveShape::kHinge;

template <class Curve>
inline constexpr bool kIsBending = Declared<Curve>::kShape == CurveShape::kBending;

}  // namespace newise
