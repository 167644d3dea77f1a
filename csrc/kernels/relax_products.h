// Gives each element of a product its centre and its interval, and prepares what its planes need.
//
// Write each factor as the middle of its range plus a rest: x = X + e with |e| <= r, and y = Y + f
// with |f| <= s. Then xy = XY + Ye + Xf + ef, and only ef is not linear. The diagonals are
// e/r + f/s and e/r - f/s.
#pragma once

#include "graph/pairing.h"
#include "kernels/linear_neurons.h"
#include "kernels/rows.h"

namespace newise {

// One operand's arrays, [input][element].
template <class T>
struct Factor {
  int pitch;
  T *shift, *radius;  // Its offset is within `radius` of `shift`.
  T* middle;          // centre + shift, rounded twice

  NEWISE_INLINE Factor of(int input) const {
    const std::size_t start = std::size_t(input) * pitch;
    return {pitch, shift + start, radius + start, middle + start};
  }
};

template <class T>
struct Factors {
  Pairing pairing;
  Factor<T> sides[2];
  // The most that [each diagonal] reaches [up, down], which is 2 until rows show less. They
  // are null in a pass that does not bound them.
  double* diagonals[2][2];  // values of T
};

template <class T>
struct FindFactor {
  static constexpr bool kVectorised = true;
  Layer<T> operand;
  Factor<T> factor;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const std::size_t at = operand.start(input) + element;
    const Interval<V> offsets = operand.template offsets<V>(at);
    const V shift = rounded_to<T>(0.5 * offsets.lower + 0.5 * offsets.upper);
    const V radius = above<T>(larger(offsets.upper - shift, shift - offsets.lower));
    store(factor.shift + at, shift);
    store(factor.radius + at, operand.if_moderate(at, radius));
    store(factor.middle + at, load<V>(operand.centre + at) + shift);
  }
};

// Gives each element its centre, its interval, and the intercepts of its planes in e and f.
template <class T>
struct RelaxProduct {
  static constexpr bool kVectorised = false;
  Factors<T> factors;
  const double* centres[2];
  Layer<T> result;
  bool flat;
  LinearError linear_error;
  RowError error;

  template <class V>
  NEWISE_INLINE void run(int input, int element) const {
    const Factor<T> left = factors.sides[0].of(input), right = factors.sides[1].of(input);
    const double* lefts = centres[0] + std::size_t(input) * left.pitch;
    const double* rights = centres[1] + std::size_t(input) * right.pitch;
    const Window all = Window::whole(result.shape);
    double centre = 0, shift = 0, up = 0, down = 0, corners = 0, tilted = 0, radii = 0, size = 0;
    factors.pairing.for_terms(all, all.place(element), [&](Term term) NEWISE_LAMBDA {
      const int i = term.elements[0], j = term.elements[1];
      const double r = left.radius[i], m = left.shift[i], x = lefts[i] + m;
      const double s = right.radius[j], n = right.shift[j], y = rights[j] + n;
      centre += lefts[i] * rights[j];
      shift += m * rights[j] + x * n;
      // The extremes are at corners, where e and f have signs that are alike or opposite.
      const double alike = absolute(y * r + x * s), opposite = absolute(y * r - x * s);
      up += larger(alike + r * s, opposite - r * s);
      down += larger(opposite + r * s, alike - r * s);
      corners += r * s;
      tilted += (absolute(y) + s) * r + (absolute(x) + r) * s;
      radii += r + s;
      size += (absolute(lefts[i]) + absolute(m) + r) * (absolute(rights[j]) + absolute(n) + s);
    });
    // No sum that reaches a bound has terms larger than those of `size`, and at most four do.
    const double doubt = 4 * linear_error.forward * size + linear_error.underflow;
    const std::size_t at = result.start(input) + element;
    result.set(
        at, centre,
        Interval<double>{checked_lower(shift - down - doubt), checked_upper(shift + up + doubt)});
    if (flat) return result.template set_flat_lines<double>(at, error);
    for (int end = 0; end < 4 && factors.diagonals[0][0]; ++end) {
      factors.diagonals[end / 2][end % 2][at] = 2;
    }

    // A row rounds each slope four times before it multiplies, or loses that much to underflow.
    const double gap = corners + doubt + 8 * kTiny<T> * (1 + radii);
    result.set_lines(at, Line<double>{1, shift - gap}, 2 * tilted, Line<double>{1, shift + gap},
                     2 * tilted, error);
  }
};

// Rows rs * diagonal for each element of the window, but for a constant, and then their negatives.
// The blocks are zero on entry.
template <class T>
struct SeedDiagonals {
  static constexpr bool kVectorised = false;
  Factors<T> factors;
  Window window;
  T* blocks[2];
  int diagonal;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    if (lanes.row >= 2 * window.size()) return;
    const int slot = lanes.row % window.size();
    const int element = element_at(factors.pairing.shapes[0], window.place(slot));
    const T way = lanes.row == slot ? 1 : -1;
    blocks[0][lanes.at(slot)] = way * factors.sides[1].of(lanes.input).radius[element];
    blocks[1][lanes.at(slot)] =
        (diagonal ? -way : way) * factors.sides[0].of(lanes.input).radius[element];
  }
};

template <class T>
struct RecordDiagonals {
  static constexpr bool kVectorised = false;
  Factors<T> factors;
  Window window;
  int diagonal;
  const T* totals;
  double underflow;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    if (lanes.row >= 2 * window.size()) return;
    const int slot = lanes.row % window.size(), down = lanes.row != slot;
    const int element = element_at(factors.pairing.shapes[0], window.place(slot));
    const Factor<T> left = factors.sides[0].of(lanes.input),
                    right = factors.sides[1].of(lanes.input);
    const double r = left.radius[element], s = right.radius[element], way = down ? -1 : 1;
    const double of_offsets = above(above(finished(lanes.sum(totals), underflow) / r) / s);
    const double of_shifts = above(above(-way * left.shift[element] / r) +
                                   above((diagonal ? way : -way) * right.shift[element] / s));
    const double reach = above<T>(of_offsets + of_shifts);
    double& known =
        factors.diagonals[diagonal][down][std::size_t(lanes.input) * left.pitch + element];
    if (reach < known) known = T(larger(reach, -2.0));
  }
};

}  // namespace newise
