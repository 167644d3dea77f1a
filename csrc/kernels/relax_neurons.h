// Gives each element of an activation or max-pool its centre, its interval and its two lines.
#pragma once

#include "graph/graph.h"
#include "kernels/layer.h"
#include "math/outline.h"
#include "math/rules.h"

namespace newise {

template <class T, class Curve>
struct RelaxActivation {
  static constexpr bool kVectorised = true;
  Curve curve;
  Layer<T> operand, result;
  double leak;
  Rule rule;
  // Makes the interval that of the lines. Where no coefficient can change sign, interval
  // arithmetic then gives what back-substitution would.
  bool follow_lines;
  RowError error;

  // For an S-curve, all of these leave out the curve's level.
  template <class V>
  struct Relaxation {
    V centre;
    Interval<V> range;
    Line<V> under, over;
  };

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const std::size_t at = result.start(input) + element;
    const V from = load<V>(operand.centre + at);
    const Interval<V> z = operand.template values<V>(at);
    Relaxation<V> found{};
    V level{};
    if constexpr (kIsHinge<Curve>) {
      found = relax_hinge(from, z);
    } else if constexpr (kIsConvex<Curve>) {
      found = relax_convex(from, z);
    } else if constexpr (kIsBending<Curve>) {
      found = relax_bending(from, operand.template known_values<V>(at));
    } else {
      static_assert(kIsSCurve<Curve>, "this shape of curve has no interval and lines");
      found = relax_s_curve(from, z);
      level = splat<V>(Curve::kLevel);
    }
    const V centre = found.centre + level, to = centre - level;
    // The subtraction that gave `to` is one rounding of at most this size.
    const V doubt = 2 * kRoundoff<double> * absolute(to);
    Interval<V> offsets =
        Interval<V>{below(found.range.lower - doubt), above(found.range.upper + doubt)}.shifted(
            -to);
    if (rule == Rule::kFlat) {
      result.set(at, centre, offsets);
      return result.template set_flat_lines<V>(at, error);
    }

    const Interval<V> in = operand.template offsets<V>(at);
    const Line<V> under = lower_line_in_offsets(found.under, from, to);
    const Line<V> over = upper_line_in_offsets(found.over, from, to);
    if (follow_lines) {
      const V least = smaller(under.slope * in.lower, under.slope * in.upper);
      const V most = larger(over.slope * in.lower, over.slope * in.upper);
      offsets = {checked_lower(below(below(least) + under.intercept)),
                 checked_upper(above(above(most) + over.intercept))};
    }
    result.set(at, centre, offsets);
    result.set_lines(at, under, in.magnitude(), over, in.magnitude(), error);
  }

 private:
  // With a negative leak the least value is at the bend, and the greatest at either end.
  template <class V>
  NEWISE_INLINE Relaxation<V> relax_hinge(V from, Interval<V> z) const {
    const Arc<V> arc{z.lower, z.upper, Hinge::at(z.lower, leak), Hinge::at(z.upper, leak)};
    const V at_bend = Hinge::at(clamped(V{}, z.lower, z.upper), leak);
    return {Hinge::at(from, leak),
            {below(smaller(arc.at_lower, at_bend)), above(larger(arc.at_lower, arc.at_upper))},
            line_below_hinge(arc, rounded_to<T>(slope_below_hinge(rule, arc, leak))),
            line_above_hinge(arc, rounded_to<T>(slope_above_hinge(arc, leak)))};
  }

  // The chord above. Below, the tangent at the lower end for `newise`, and else at the midpoint.
  template <class V>
  NEWISE_INLINE Relaxation<V> relax_convex(V from, Interval<V> z) const {
    const Sample<V> low = Curve::at(z.lower), high = Curve::at(z.upper);
    const Arc<V> arc{z.lower, z.upper, low.value, high.value};
    const V middle = clamped(0.5 * (z.lower + z.upper), z.lower, z.upper);
    const V touch = touches_at_end(rule) ? z.lower : middle;
    const Sample<V> at_touch = Curve::at(touch);
    return {Curve::at(from).value,
            {low.value - kLineError<double> * (1.0 + absolute(low.value)),
             high.value + kLineError<double> * (1.0 + absolute(high.value))},
            line_below_convex(arc, rounded_to<T>(at_touch.slope), touch, at_touch),
            line_above_convex(arc, rounded_to<T>(chord_slope(arc, high.slope)))};
  }

  // The published rules say nothing of these curves, so all take the lines that are nearest to the
  // curve at the midpoint.
  template <class V>
  NEWISE_INLINE Relaxation<V> relax_bending(V from, Interval<V> z) const {
    const Outline<V> outline(curve, z);
    Relaxation<V> found{curve.at(from).value, outline.values(), {}, {}};
    if (rule == Rule::kFlat) return found;
    found.under = outline.template under<T>(0.5);
    found.over = outline.template over<T>(0.5);
    return found;
  }

  template <class V>
  NEWISE_INLINE Relaxation<V> relax_s_curve(V from, Interval<V> z) const {
    constexpr double kError = (kCurveError + 2) * kRoundoff<double>;
    const Sample<V> low = Curve::at(z.lower), high = Curve::at(z.upper);
    Relaxation<V> found{Curve::at(from).value, {low.value - kError, high.value + kError}, {}, {}};
    if (rule == Rule::kFlat) return found;

    const Arc<V> arc{z.lower, z.upper, low.value, high.value};
    const V middle = needs_middle_slope(rule) ? Curve::at(0.5 * (z.lower + z.upper)).slope : V{};
    const ArcSlopes<V> slopes{low.slope, middle, high.slope};
    found.over = line_above(arc, upper_tangent<Curve>(rule, arc, slopes));
    const Arc<V> mirror = arc.mirrored();
    found.under =
        line_above(mirror, upper_tangent<Curve>(rule, mirror, slopes.mirrored())).mirrored();
    return found;
  }

  template <class V>
  NEWISE_INLINE static Line<V> line_above(const Arc<V>& arc, Tangent<V> tangent) {
    const V touch = on_concave_side(arc, tangent.point);
    return line_above_arc(arc, rounded_to<T>(tangent.slope), touch, Curve::at(touch));
  }
};

// Cuts a node's interval to the range that import knows, as of a softmax or a normalisation.
template <class T>
struct KeepKnownRange {
  static constexpr bool kVectorised = true;
  Layer<T> layer;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const std::size_t at = layer.start(input) + element;
    const V centre = load<V>(layer.centre + at);
    const Interval<V> known{splat<V>(layer.known.lower), splat<V>(layer.known.upper)};
    layer.set(at, centre, layer.template offsets<V>(at).within(known.shifted(-centre)));
  }
};

// A curve's lines are infinite where it may be undefined, but a later sigmoid would bound even
// that. So the whole input is marked. Threads that write at once all write the same.
template <class T>
struct CheckSupport {
  static constexpr bool kVectorised = false;
  Bending curve;
  Layer<T> operand;
  int* undefined;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const std::size_t at = operand.start(input) + element;
    if (!curve.covers(operand.template known_values<V>(at))) undefined[input] = 1;
  }
};

// The same, where a value may be too large for the runtime that the graph stands for.
template <class T>
struct CheckLimit {
  static constexpr bool kVectorised = false;
  Layer<T> layer;
  double limit;
  int* undefined;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const Interval<V> values = layer.template values<V>(layer.start(input) + element);
    if (!(-limit <= values.lower && values.upper <= limit)) undefined[input] = 1;
  }
};

// Below, the element with the greatest lower bound. Above, max(z, runner-up) for the element z with
// the greatest upper bound, relaxed by its chord; no plane is lower at the centre of the box.
// Both are exact where one element dominates.
template <class T>
struct RelaxMaxPool {
  static constexpr bool kVectorised = false;
  Layer<T> operand, result;
  Stencil stencil;
  Rule rule;
  RowError error;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const Place place = Window::whole(result.shape).place(element);
    const std::size_t start = operand.start(input), at = result.start(input) + element;
    int lowest = -1, highest = -1;
    double centre = -kInfinity<double>, runner_up = -kInfinity<double>;
    Interval<double> range{}, top{};
    for (int tap = 0; tap < stencil.taps(); ++tap) {
      const Place from = stencil.input(place, tap);
      if (!Window::whole(operand.shape).holds(from)) continue;
      const int source = element_at(operand.shape, from);
      const Interval<double> z = operand.template values<double>(start + source);
      centre = larger(centre, operand.centre[start + source]);
      if (lowest < 0 || z.lower > range.lower) lowest = source, range.lower = z.lower;
      if (highest >= 0) runner_up = larger(runner_up, smaller(z.upper, top.upper));
      if (highest < 0 || z.upper > top.upper) highest = source, top = z;
    }
    range.upper = top.upper;
    result.set(at, centre, range.shifted(-centre));
    result.floor.source[at] = lowest;
    result.ceiling.source[at] = highest;
    if (rule == Rule::kFlat) return result.template set_flat_lines<double>(at, error);

    // max(z, bend) - bend is ReLU of z - bend.
    const double bend = larger(runner_up, top.lower);
    const Interval<double> z = top.shifted(-bend);
    const Arc<double> arc{z.lower, z.upper, Hinge::at(z.lower, 0), Hinge::at(z.upper, 0)};
    const Line<double> chord = line_above_hinge(arc, rounded_to<T>(slope_above_hinge(arc, 0)));
    const auto reach = [&](int source) {
      return operand.template offsets<double>(start + source).magnitude();
    };
    result.set_lines(
        at, lower_line_in_offsets(Line<double>{1, 0}, operand.centre[start + lowest], centre),
        reach(lowest),
        upper_line_in_offsets(chord, operand.centre[start + highest] - bend, centre - bend),
        reach(highest), error);
  }
};

}  // namespace newise
