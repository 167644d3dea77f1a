// The largest value of a row over an L2 or L1 ball that may be cut by a box.
//
// Split each coefficient's size into a part p that the ball pays for and a rest that the box does:
//   coefficients . offsets <= radius * dual_norm(p) + sum((|coefficient| - p) * room),
// where room is the box's extent in the coefficient's direction. That holds for every split. The
// best has p = min(|coefficient|, level * room) for L2, and min(|coefficient|, level) for L1.
#pragma once

#include "engine.h"
#include "kernels/rows.h"

namespace newise {

template <class T, class V>
class BallRows {
 public:
  NEWISE_INLINE BallRows(const Layer<T>& input, const Block<T>& block, Lanes lanes, Norm norm)
      : input_(input), block_(block), lanes_(lanes), norm_(norm), euclidean_(norm == Norm::kTwo) {}

  // Calls visit(slot, coefficient, room).
  template <class Visit>
  NEWISE_INLINE void for_each(Visit visit) const {
    const std::size_t start = input_.start(lanes_.input);
    lanes_.for_each<V>(block_.window, input_.shape,
                       [&](int slot, int element, Place) NEWISE_LAMBDA {
                         const V coefficient = load<V>(block_.data + lanes_.at(slot));
                         const V up = splat<V>(input_.ceiling.intercept[start + element]);
                         const V down = splat<V>(-input_.floor.intercept[start + element]);
                         visit(slot, coefficient, larger(V{}, coefficient > T(0) ? up : down));
                       });
  }

  // About the level of the best split.
  NEWISE_SHARED V best_level(V radius) const {
    switch (norm_) {
      case Norm::kTwo:
        return euclidean_level(radius);
      case Norm::kOne:
        return manhattan_level(radius);
      case Norm::kInfinity:
        break;
    }
    return V{};  // The box pays for everything.
  }

  // `radius` is already charged with the errors of the sums.
  NEWISE_SHARED V bound(V radius, V level) const {
    Sum<V> box, rest, squares;
    V largest{};
    for_each([&](int, V coefficient, V room) NEWISE_LAMBDA {
      const V size = absolute(coefficient);
      const V part = smaller(euclidean_ ? level * room : level, size);
      box.add(size * room);
      rest.add((size - part) * room);
      squares.add(part * part);
      largest = larger(largest, part);
    });
    const T underflow = T(4) * kTiny<T> * T(block_.window.size());
    V dual_norm = splat<V>(kInfinity<T>);
    switch (norm_) {
      case Norm::kTwo:
        dual_norm = square_root(squares.total() + underflow);
        break;
      case Norm::kOne:
        dual_norm = largest;
        break;
      case Norm::kInfinity:  // The box is the ball.
        break;
    }
    // A NaN or infinite coefficient spoils both candidates.
    return smaller(radius * dual_norm + rest.total(), box.total());
  }

  // Overwrites the coefficients with about the point where they give the most, in any of the three
  // norms, and gives that value.
  NEWISE_SHARED V replace_by_worst_point(V radius, bool limited) const {
    V level{};
    if (norm_ != Norm::kInfinity) level = limited ? best_level(radius) : uncut_level(radius);
    V left = radius, value{};
    switch (norm_) {
      case Norm::kOne:
        for_each([&](int, V coefficient, V room)
                     NEWISE_LAMBDA { left -= absolute(coefficient) > level ? room : V{}; });
        break;
      case Norm::kInfinity:  // No element's distance depends on what the others leave.
      case Norm::kTwo:
        break;
    }
    for_each([&](int slot, V coefficient, V room) NEWISE_LAMBDA {
      const V size = absolute(coefficient);
      V distance = smaller(euclidean_ ? size / level : radius, room);
      if (norm_ == Norm::kOne) {
        // What is left of the radius goes to the first elements that are about at the level.
        const V share =
            (size > T(0.998) * level) & (size <= level) ? clamped(left, V{}, room) : V{};
        left -= share;
        distance = size > level ? room : share;
      }
      distance = size > T(0) ? distance : V{};
      value += size * distance;
      store(block_.data + lanes_.at(slot), times_sign(distance, coefficient));
    });
    return value;
  }

 private:
  NEWISE_INLINE V uncut_level(V radius) const {
    V squares{}, largest{};
    for_each([&](int, V coefficient, V) NEWISE_LAMBDA {
      squares += coefficient * coefficient;
      largest = larger(absolute(coefficient), largest);
    });
    return euclidean_ ? square_root(squares) / radius : largest;
  }

  // The worst point is min(|coefficient| / level, room). Each step holds the elements that are at
  // the box there, and lets the others use up the rest of the radius.
  NEWISE_INLINE V euclidean_level(V radius) const {
    V level = splat<V>(kHuge<T>);
    for (int step = 0; step < 5; ++step) {
      V free{}, left = radius * radius;
      for_each([&](int, V coefficient, V room) NEWISE_LAMBDA {
        const auto at_box = absolute(coefficient) > level * room;
        free += at_box ? V{} : coefficient * coefficient;
        left -= at_box ? room * room : V{};
      });
      level = left > T(0) ? smaller(square_root(free / left), level) : level;
    }
    return level;
  }

  // The worst point fills the box where |coefficient| > level, until the radius is used up.
  NEWISE_INLINE V manhattan_level(V radius) const {
    V low{}, high{};
    for_each([&](int, V coefficient, V)
                 NEWISE_LAMBDA { high = larger(absolute(coefficient), high); });
    for (int step = 0; step < 12; ++step) {
      const V level = T(0.5) * (low + high);
      V used{};
      for_each([&](int, V coefficient, V room)
                   NEWISE_LAMBDA { used += absolute(coefficient) > level ? room : V{}; });
      low = used >= radius ? level : low;
      high = used >= radius ? high : level;
    }
    return high;
  }

  const Layer<T>& input_;
  const Block<T>& block_;
  Lanes lanes_;
  Norm norm_;
  bool euclidean_;
};

// What row kernels know of the regions, beyond the box in the input's layer.
struct Ball {
  Norm norm;
  const double* radii;
  bool limited;
};

template <class T>
struct BoundOverBall {
  static constexpr bool kVectorised = true;
  Layer<T> input;
  Block<T> block;
  Ball ball;
  double sum_error;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const BallRows<T, V> rows(input, block, lanes, ball.norm);
    // Once for the sum of squares, and once for the way into the total.
    const V radius = splat<V>(above<T>(ball.radii[lanes.input] * (1 + 3 * sum_error)));
    const V level = ball.limited ? rows.best_level(radius) : splat<V>(kInfinity<T>);
    add_to(totals + lanes.column, rows.bound(radius, level));
  }
};

}  // namespace newise
