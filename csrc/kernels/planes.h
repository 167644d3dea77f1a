// The planes that rows go through at a product, in the terms of kernels/relax_products.h.
//
// For a sign of +1 or -1, let p = e/r + sign * f/s and q = e/r - sign * f/s. Then sign * ef / rs is
//   at most 1 + tilt * q, for any tilt from -1 to 1: a mixture of McCormick's two planes;
//   equal to (p^2 - q^2) / 4, and so at most p^2's chord less any tangent of q^2, over 4.
// The second is lower where the factors cannot reach their ends together, which narrows p.
#pragma once

#include "kernels/relax_products.h"

namespace newise {

// sign * xy <= sign * (XY + slopes[0] * e + slopes[1] * f) + (1 + rise) * rs
template <class V>
struct Plane {
  V slopes[2], rise;
};

// A row's planes at one product. It keeps a position in [0, 1] for each element of each operand, at
// its worst cases so far, and takes about the plane that is lowest there.
template <class T, bool Tuned>
struct RowPlanes {
  // It passes gradually from one plane to another where they are about this close, in units of rs.
  static constexpr T kEasing = 0.1;
  Factors<T> factors;
  const T* positions[2];  // if `Tuned`; otherwise they are all in the middle

  // Calls visit(term, plane, rs), for an element that has this coefficient.
  template <class V, class Visit>
  NEWISE_INLINE void for_terms(Lanes lanes, const Window& window, Place place, V coefficient,
                               Visit visit) const {
    const Factor<T> left = factors.sides[0].of(lanes.input),
                    right = factors.sides[1].of(lanes.input);
    const V sign = coefficient > T(0) ? splat<V>(1) : splat<V>(-1);
    const bool has_diagonals = factors.diagonals[0][0] != nullptr;
    factors.pairing.for_terms(window, place, [&](Term term) NEWISE_LAMBDA {
      const int i = term.elements[0], j = term.elements[1];
      Plane<V> plane{{splat<V>(right.middle[j]), splat<V>(left.middle[i])}, V{}};
      if (Tuned || has_diagonals) {
        V a{}, b{};
        if constexpr (Tuned) {
          a = T(2) * load<V>(positions[0] + lanes.at(term.slots[0])) - T(1);
          b = sign * (T(2) * load<V>(positions[1] + lanes.at(term.slots[1])) - T(1));
        }
        const V tilt = clamped((b - a) * (1 / kEasing), splat<V>(-1), splat<V>(1));
        Plane<V> unit{{tilt, -tilt}, V{}};
        if (has_diagonals) {
          unit = with_squares(std::size_t(lanes.input) * left.pitch + i, sign, a + b, a - b, tilt);
        }
        plane = {{plane.slopes[0] + sign * unit.slopes[0] * right.radius[j],
                  plane.slopes[1] + unit.slopes[1] * left.radius[i]},
                 unit.rise};
      }
      visit(term, plane, left.radius[i] * right.radius[j]);
    });
  }

 private:
  // A mixture of the two kinds of plane, in e/r and sign * f/s. Every number here is within a few
  // units of zero, so a constant pays for all rounding, and for slopes of up to 2 in place of 1.
  template <class V>
  NEWISE_INLINE Plane<V> with_squares(std::size_t at, V sign, V p, V q, V tilt) const {
    const auto reach = [&](int down) NEWISE_LAMBDA {
      return sign > T(0) ? splat<V>(factors.diagonals[0][down][at])
                         : splat<V>(factors.diagonals[1][down][at]);
    };
    q = clamped(q, splat<V>(-2), splat<V>(2));
    const V chord = T(0.25) * (reach(0) - reach(1));
    const V rise = T(0.25) * (reach(0) * reach(1) + q * q) - T(1);
    const V gain = (tilt + T(0.5) * q) * q - chord * p - rise;
    const V share = clamped(T(0.5) + gain * (1 / kEasing), V{}, splat<V>(1));
    const V in_p = share * chord, in_q = tilt - share * (tilt + T(0.5) * q);
    return {{in_p + in_q, in_p - in_q}, share * rise + 128 * kRoundoff<T>};
  }
};

// Gives the coefficients of e and f, after a flat ApplyLines has paid for a rise of zero. `to` is
// zero on entry.
template <class T, bool Tuned>
struct ApplyPlanes {
  static constexpr bool kVectorised = true;
  RowPlanes<T, Tuned> planes;
  Block<T> from;
  T* to[2];
  T sum_error;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const bool rises = planes.factors.diagonals[0][0] != nullptr;
    Sum<V> sum;
    from.window.for_each(Shape{}, [&](int slot, int, Place place) NEWISE_LAMBDA {
      const V coefficient = load<V>(from.data + lanes.at(slot));
      planes.for_terms(lanes, from.window, place, coefficient,
                       [&](Term term, Plane<V> plane, T corner) NEWISE_LAMBDA {
                         add_to(to[0] + lanes.at(term.slots[0]), coefficient * plane.slopes[0]);
                         add_to(to[1] + lanes.at(term.slots[1]), coefficient * plane.slopes[1]);
                         if (!rises) return;
                         sum.add(absolute(coefficient) * ((plane.rise + 2 * sum_error) * corner));
                       });
    });
    add_to(totals + lanes.column, sum.total());
  }
};

// Makes the coefficients of a factor's rests those of its offsets.
template <class T>
struct PayShifts {
  static constexpr bool kVectorised = true, kSpreads = true;
  Factor<T> factor;
  Shape shape;
  Block<T> block;
  T sum_error;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const T* shifts = factor.of(lanes.input).shift;
    Sum<V> sum;
    lanes.for_each<V>(block.window, shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const V term = load<V>(block.data + lanes.at(slot)) * shifts[element];
      sum.add(2 * sum_error * absolute(term) - term);
    });
    add_to(totals + lanes.total(), sum.total());
  }
};

// The rest of this file only chooses positions, so it needs no error analysis.

// Takes the operands' offsets at each row's worst input through that row's planes.
template <class T>
struct FollowPlanes {
  static constexpr bool kVectorised = true, kSpreads = true;
  RowPlanes<T, true> planes;
  Layer<T> layer;
  const T* from[2];
  Block<T> to;
  const T* coefficients;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const T* lefts = planes.factors.sides[0].of(lanes.input).shift;
    const T* rights = planes.factors.sides[1].of(lanes.input).shift;
    lanes.for_each<V>(
        to.window, layer.shape, [&](int slot, int element, Place place) NEWISE_LAMBDA {
          const V coefficient = load<V>(coefficients + lanes.at(slot));
          V value = layer.line_for(layer.start(lanes.input) + element, coefficient).intercept;
          planes.for_terms(
              lanes, to.window, place, coefficient,
              [&](Term term, Plane<V> plane, T corner) NEWISE_LAMBDA {
                const V e = load<V>(from[0] + lanes.at(term.slots[0])) - lefts[term.elements[0]];
                const V f = load<V>(from[1] + lanes.at(term.slots[1])) - rights[term.elements[1]];
                value += plane.slopes[0] * e + plane.slopes[1] * f +
                         times_sign(plane.rise * corner, coefficient);
              });
          store(to.data + lanes.at(slot), value);
        });
  }
};

// Moves positions towards a factor's offsets. A null block puts them in the middle.
template <class T>
struct MovePositions {
  static constexpr bool kVectorised = true, kSpreads = true;
  Factor<T> factor;
  Shape shape;
  Block<T> values;
  T* positions;
  T rate;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const Factor<T> own = factor.of(lanes.input);
    lanes.for_each<V>(values.window, shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      T* at = positions + lanes.at(slot);
      if (!values.data) return store(at, splat<V>(0.5));
      const V rest = load<V>(values.data + lanes.at(slot)) - own.shift[element];
      const V goal = T(0.5) + rest * (T(0.5) / own.radius[element]), old = load<V>(at);
      store(at, clamped(old + rate * (goal - old), V{}, splat<V>(1)));
    });
  }
};

}  // namespace newise
