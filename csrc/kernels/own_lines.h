// The `optimized` method: each row has its own line at each neuron.
//
// A row keeps a position in [0, 1] for each neuron. For a smooth curve it marks a point of the
// neuron's interval, and the line is the tangent there to the concave (or convex) envelope. For
// ReLU it is the share of the way from the lower line's least slope to its greatest. Any position
// gives a sound line, because the intercept comes from math/lines.h. For a bending curve it mixes
// the two nearest of a fan of sound lines, and any mixture of those is sound.
#pragma once

#include "kernels/relax_neurons.h"
#include "kernels/rows.h"

namespace newise {

// Prepares what the rows share, after RelaxActivation.
template <class T, class Curve>
struct FindEnvelopes {
  static constexpr bool kVectorised = true;
  Curve curve;
  Layer<T> operand, result;
  double leak;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const std::size_t at = result.start(input) + element;
    const Envelopes<T>& out = result.envelopes;
    const Interval<V> z = operand.template values<V>(at);
    const V lower = rounded_to<T>(below<T>(z.lower)), upper = rounded_to<T>(above<T>(z.upper));
    store(out.lower + at, lower);
    store(out.upper + at, upper);
    store(out.from + at, load<V>(operand.centre + at));
    store(out.reach + at,
          result.if_moderate(at, above<T>(operand.template offsets<V>(at).magnitude())));
    if constexpr (kIsHinge<Curve>) {
      store(out.to + at, load<V>(result.centre + at));
      store(out.at_lower + at, Hinge::at(lower, leak));
      store(out.at_upper + at, Hinge::at(upper, leak));
    } else if constexpr (kIsConvex<Curve>) {
      store(out.to + at, load<V>(result.centre + at));
    } else if constexpr (kIsBending<Curve>) {
      const Outline<V> outline(curve, operand.template known_values<V>(at));
      const V from = load<V>(operand.centre + at), to = load<V>(result.centre + at);
      const auto keep = [&](T* slopes, Line<V> line) NEWISE_LAMBDA {
        store(slopes + at, line.slope);
        store(slopes + out.fan_pitch + at, above<T>(line.intercept));
      };
      for (int line = 0; line < kFan; ++line) {
        const double position = double(line) / (kFan - 1);
        const Line<V> under = outline.template under<T>(position);
        const Line<V> over = outline.template over<T>(position);
        keep(out.fan_slopes(false, line), lower_line_in_offsets(under, from, to).mirrored());
        keep(out.fan_slopes(true, line), upper_line_in_offsets(over, from, to));
      }
    } else {
      static_assert(kIsSCurve<Curve>, "this shape of curve has no envelopes");
      const Sample<V> low = Curve::at(lower), high = Curve::at(upper);
      const Arc<V> arc{lower, upper, low.value, high.value};
      store(out.to + at, load<V>(result.centre + at) - Curve::kLevel);
      store(out.at_lower + at, low.value);
      store(out.at_upper + at, high.value);
      store(out.chord + at, chord_slope(arc, high.slope));
      store(out.over_start + at, envelope_start<Curve>(arc, {low.slope, V{}, high.slope}));
      store(out.under_start + at,
            envelope_start<Curve>(arc.mirrored(), {high.slope, V{}, low.slope}));
    }
  }
};

// One number for each row and each slot of an activation's window, kept from step to step.
template <class T>
struct RowLines {
  T *position, *slope, *intercept;
};

// Notes the shared lines that ApplyLines is about to use, and the positions that match them.
template <class T, class Curve>
struct NoteSharedLines {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> block;
  RowLines<T> lines;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    lanes.for_each<V>(block.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const std::size_t at = start + element, own = lanes.at(slot);
      const Line<V> line = layer.line_for(at, load<V>(block.data + own));
      const T position = !kIsHinge<Curve> ? T(0.5) : layer.floor.slope[at] == 1 ? T(1) : T(0);
      store(lines.position + own, splat<V>(position));
      store(lines.slope + own, line.slope);
      store(lines.intercept + own, line.intercept);
    });
  }
};

// Finds where each row's line touches an S-curve, and leaves the curve's value and slope there in
// the row's intercept and slope. A negative coefficient needs a lower line, which is an upper line
// of the mirrored arc. As one loop with ApplyOwnLines, the chain of dependent operations is too
// long for a CPU to overlap.
template <class T, class Curve>
struct TouchCurve {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> block;
  RowLines<T> lines;
  T* touches;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    const Envelopes<T>& shared = layer.envelopes;
    lanes.for_each<V>(block.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const std::size_t at = start + element, own = lanes.at(slot);
      const auto positive = load<V>(block.data + own) > T(0);
      const V lower = splat<V>(shared.lower[at]), upper = splat<V>(shared.upper[at]);
      const V point = lower + load<V>(lines.position + own) * (upper - lower);
      const V above_it = larger(point, splat<V>(shared.over_start[at]));
      const V below_it = larger(-point, splat<V>(shared.under_start[at]));
      const Arc<V> arc{positive ? lower : -upper, positive ? upper : -lower, V{}, V{}};
      store(touches + own, on_concave_side(arc, positive ? above_it : below_it));
    });
    const Span slots = lanes.share<V>(block.window.size());
    for (int slot = slots.begin; slot < slots.end; ++slot) {
      const Sample<V> sample = Curve::at(load<V>(touches + lanes.at(slot)));
      store(lines.intercept + lanes.at(slot), sample.value);
      store(lines.slope + lanes.at(slot), sample.slope);
    }
  }
};

// ApplyLines, with the lines that each row's positions stand for.
template <class T, class Curve>
struct ApplyOwnLines {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> block;
  RowLines<T> lines;
  const T* touches;  // from TouchCurve, for an S-curve
  T leak;
  RowError error;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    Sum<V> sum;
    lanes.for_each<V>(block.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const std::size_t own = lanes.at(slot);
      const V coefficient = load<V>(block.data + own);
      Line<V> line;
      if constexpr (kIsHinge<Curve>) {
        line = hinge_line(start + element, coefficient, load<V>(lines.position + own));
      } else if constexpr (kIsConvex<Curve>) {
        line = convex_line(start + element, coefficient, load<V>(lines.position + own));
      } else if constexpr (kIsBending<Curve>) {
        line = mixed_line(start + element, coefficient, load<V>(lines.position + own));
      } else {
        static_assert(kIsSCurve<Curve>, "this shape of curve has no lines for each row");
        line = s_curve_line(start + element, coefficient, own);
      }
      sum.add(coefficient * line.intercept);
      store(block.data + own, coefficient * line.slope);
      store(lines.slope + own, line.slope);
      store(lines.intercept + own, line.intercept);
    });
    add_to(totals + lanes.total(), sum.total());
  }

 private:
  template <class V>
  NEWISE_INLINE Arc<V> arc_at(std::size_t at) const {
    const Envelopes<T>& shared = layer.envelopes;
    return {splat<V>(shared.lower[at]), splat<V>(shared.upper[at]), splat<V>(shared.at_lower[at]),
            splat<V>(shared.at_upper[at])};
  }

  // An upper line, mirrored or not, as rows use it. An infinite reach makes it infinite or NaN.
  template <class V>
  NEWISE_INLINE Line<V> charged(std::size_t at, Line<V> line, V mirror) const {
    const Envelopes<T>& shared = layer.envelopes;
    line = upper_line_in_offsets(line, times_sign(splat<V>(shared.from[at]), mirror),
                                 times_sign(splat<V>(shared.to[at]), mirror));
    return {line.slope, times_sign(error.charge<T>(line, splat<V>(shared.reach[at])), mirror)};
  }

  // Only the lower line of an unstable ReLU has any freedom.
  template <class V>
  NEWISE_INLINE Line<V> hinge_line(std::size_t at, V coefficient, V position) const {
    if (layer.envelopes.lower[at] >= 0 || layer.envelopes.upper[at] <= 0) {
      return layer.line_for(at, coefficient);
    }
    const V slope = leak + (1 - leak) * position;
    return chord_or(at, coefficient, line_below_hinge(arc_at<V>(at), slope));
  }

  template <class V>
  NEWISE_INLINE Line<V> convex_line(std::size_t at, V coefficient, V position) const {
    const Arc<V> arc = arc_at<V>(at);
    const V touch = clamped(arc.lower + position * (arc.upper - arc.lower), arc.lower, arc.upper);
    const Sample<V> at_touch = Curve::at(touch);
    return chord_or(at, coefficient, line_below_convex(arc, at_touch.slope, touch, at_touch));
  }

  template <class V>
  NEWISE_INLINE Line<V> mixed_line(std::size_t at, V coefficient, V position) const {
    const Envelopes<T>& shared = layer.envelopes;
    const auto positive = coefficient > T(0);
    const auto fan = [&](int line, std::size_t field) NEWISE_LAMBDA {
      return positive ? splat<V>(shared.fan_slopes(true, line)[field + at])
                      : splat<V>(shared.fan_slopes(false, line)[field + at]);
    };
    const V place = clamped(position, V{}, splat<V>(1)) * T(kFan - 1);
    Line<V> left{}, right{};
    V share{};
    for (int line = 0; line + 1 < kFan; ++line) {
      const auto reached = place >= T(line);
      left = {reached ? fan(line, 0) : left.slope,
              reached ? fan(line, shared.fan_pitch) : left.intercept};
      right = {reached ? fan(line + 1, 0) : right.slope,
               reached ? fan(line + 1, shared.fan_pitch) : right.intercept};
      share = reached ? place - T(line) : share;
    }
    // Mixing rounds the slope and the intercept three times each.
    const V reach = splat<V>(shared.reach[at]);
    const V size = (absolute(left.slope) + absolute(right.slope)) * reach +
                   absolute(left.intercept) + absolute(right.intercept);
    const V rounding = 8 * kRoundoff<T> * size + 8 * kTiny<T> * (T(1) + reach);
    const Line<V> mixed{left.slope + share * (right.slope - left.slope),
                        (left.intercept + share * (right.intercept - left.intercept)) + rounding};
    const V intercept = error.charge<T>(mixed, reach);
    return {mixed.slope, positive ? intercept : -intercept};
  }

  // The shared chord for a positive coefficient, and for any other the row's own line below.
  template <class V>
  NEWISE_INLINE Line<V> chord_or(std::size_t at, V coefficient, Line<V> under) const {
    const Line<V> shared = layer.line_for(at, coefficient);
    const Line<V> own = charged(at, under.mirrored(), splat<V>(-1));
    const auto positive = coefficient > T(0);
    return {positive ? shared.slope : own.slope, positive ? shared.intercept : own.intercept};
  }

  template <class V>
  NEWISE_INLINE Line<V> s_curve_line(std::size_t at, V coefficient, std::size_t own) const {
    const Envelopes<T>& shared = layer.envelopes;
    const auto positive = coefficient > T(0);
    const V mirror = positive ? splat<V>(1) : splat<V>(-1);
    const Arc<V> plain = arc_at<V>(at), flipped = plain.mirrored();
    const Arc<V> arc{positive ? plain.lower : flipped.lower, positive ? plain.upper : flipped.upper,
                     positive ? plain.at_lower : flipped.at_lower,
                     positive ? plain.at_upper : flipped.at_upper};
    const V start = positive ? splat<V>(shared.over_start[at]) : splat<V>(shared.under_start[at]);
    const V touch = load<V>(touches + own);
    const Sample<V> at_touch{load<V>(lines.intercept + own), load<V>(lines.slope + own)};
    const V slope = start < arc.upper ? at_touch.slope : splat<V>(shared.chord[at]);
    return charged(at, line_above_arc(arc, slope, touch, at_touch), mirror);
  }
};

// The rest of this file only chooses positions, so it needs no error analysis.

// Takes the operand's offsets at each row's worst input through that row's lines. The bound's
// derivative in a line's point of contact has the sign of the way to that offset, so the position
// moves there.
template <class T, class Curve>
struct FollowLines {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> values;
  RowLines<T> lines;
  T rate;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    const Envelopes<T>& shared = layer.envelopes;
    lanes.for_each<V>(values.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const std::size_t at = start + element, own = lanes.at(slot);
      const V offset = load<V>(values.data + own), z = offset + shared.from[at];
      const T per_width = 1 / (shared.upper[at] - shared.lower[at]);
      V position = load<V>(lines.position + own);
      if constexpr (kIsHinge<Curve>) {
        // The bound is piecewise linear in this slope, so only the gradient's sign says much.
        position += 2 * rate * clamped(z * (16 * per_width), splat<V>(-1), splat<V>(1));
      } else {
        position += rate * ((z - shared.lower[at]) * per_width - position);
      }
      store(lines.position + own, clamped(position, V{}, splat<V>(1)));
      store(values.data + own,
            offset * load<V>(lines.slope + own) + load<V>(lines.intercept + own));
    });
  }
};

// The same for a max-pool, whose lines are shared; `signs` are the coefficients that met them.
template <class T>
struct FollowPool {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Shape operand_shape;
  Block<T> from, to;
  const T* signs;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    const auto value = [&](int source) NEWISE_LAMBDA {
      const Place place = Window::whole(operand_shape).place(source);
      return load<V>(from.data + lanes.at(from.window.slot(place)));
    };
    lanes.for_each<V>(to.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const std::size_t at = start + element;
      const V sign = load<V>(signs + lanes.at(slot));
      const V highest = value(layer.ceiling.source[at]), lowest = value(layer.floor.source[at]);
      const Line<V> line = layer.line_for(at, sign);
      store(to.data + lanes.at(slot),
            (sign > T(0) ? highest : lowest) * line.slope + line.intercept);
    });
  }
};

}  // namespace newise
