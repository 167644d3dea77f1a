// What kernels know of a node during a pass.
//
// A kernel is a struct whose `run<V>` a device calls once for each group of lanes. Neuron kernels
// have lanes over a node's elements, in float64. Row kernels have lanes over rows, in T.
#pragma once

#include "graph/window.h"
#include "math/lines.h"

namespace newise {

// Per-element arrays are padded to whole vectors of the widest instruction set.
inline constexpr int kPadding = 16;

NEWISE_INLINE int padded(int size, int multiple = kPadding) {
  return (size + multiple - 1) / multiple * multiple;
}

template <class T>
struct LineArrays {
  T* slope;
  T* intercept;
  int* source;  // max-pool: the operand element that the line is a function of
};

inline constexpr int kFan = 9;

// What the rows of the `optimized` method share at an activation.
template <class T>
struct Envelopes {
  T *lower, *upper, *at_lower, *at_upper;  // an Arc around the operand's values
  T *from, *to;                         // the operand's centre, and this node's without its level
  T* reach;                             // bounds the operand's offset
  T *chord, *over_start, *under_start;  // S-curves; see envelope_start
  // Bending curves: [under, over][kFan][slope, intercept], each `fan_pitch` apart. They are lines
  // in offsets for evenly spaced positions, those under the curve mirrored.
  T* fan;
  std::size_t fan_pitch;

  NEWISE_INLINE T* fan_slopes(bool over, int line) const {
    return fan + 2 * (over * kFan + line) * fan_pitch;
  }
};

// One node's arrays, [input][element]. Its true value is centre + offset, for an offset in
// [lower, upper]; the centre is an ordinary rounded evaluation and need not be exact.
template <class T>
struct Layer {
  Shape shape;
  int pitch;
  Interval<double> known;  // holds every true value, whatever the input
  double* centre;
  double* lower;
  double* upper;
  T* slack;                      // linear nodes: what a row pays for each unit of its coefficient
  LineArrays<T> floor, ceiling;  // other nodes: lines in offsets, charged with a row's errors
  Envelopes<T> envelopes;

  NEWISE_INLINE std::size_t start(int input) const { return std::size_t(input) * pitch; }

  template <class V>
  NEWISE_INLINE Interval<V> offsets(std::size_t at) const {
    return {load<V>(lower + at), load<V>(upper + at)};
  }

  template <class V>
  NEWISE_INLINE Interval<V> values(std::size_t at) const {
    return offsets<V>(at).shifted(load<V>(centre + at));
  }

  NEWISE_INLINE bool is_never_positive(std::size_t at) const {
    return above(upper[at] + centre[at]) <= 0;
  }

  // As `values`, but rounding takes no end beyond the known range.
  template <class V>
  NEWISE_INLINE Interval<V> known_values(std::size_t at) const {
    return values<V>(at).within({splat<V>(known.lower), splat<V>(known.upper)});
  }

  template <class V>
  NEWISE_INLINE void set(std::size_t at, V new_centre, Interval<V> new_offsets) const {
    store(centre + at, new_centre);
    store(lower + at, new_offsets.lower);
    store(upper + at, new_offsets.upper);
  }

  // A positive coefficient takes the upper line, and any other the lower.
  template <class V>
  NEWISE_INLINE Line<V> line_for(std::size_t at, V coefficient) const {
    const auto positive = coefficient > T(0);
    const Line<V> over{splat<V>(ceiling.slope[at]), splat<V>(ceiling.intercept[at])};
    const Line<V> under{splat<V>(floor.slope[at]), splat<V>(floor.intercept[at])};
    return {positive ? over.slope : under.slope, positive ? over.intercept : under.intercept};
  }

  // `cost`, or infinity where the offset is too large for the underflow argument.
  template <class V>
  NEWISE_INLINE V if_moderate(std::size_t at, V cost) const {
    return offsets<V>(at).magnitude() < kLargestOffset<T> ? cost : splat<V>(kInfinity<double>);
  }

  // Stores lines whose slopes are already values of T. Call `set` first.
  template <class V>
  NEWISE_INLINE void set_lines(std::size_t at, Line<V> under, V under_reach, Line<V> over,
                               V over_reach, RowError error) const {
    store(floor.slope + at, under.slope);
    store(ceiling.slope + at, over.slope);
    store(floor.intercept + at, -if_moderate(at, error.charge<T>(under.mirrored(), under_reach)));
    store(ceiling.intercept + at, if_moderate(at, error.charge<T>(over, over_reach)));
  }

  // Lines that ignore the operand: the node's own interval.
  template <class V>
  NEWISE_INLINE void set_flat_lines(std::size_t at, RowError error) const {
    const Interval<V> range = offsets<V>(at);
    set_lines(at, Line<V>{V{}, range.lower}, V{}, Line<V>{V{}, range.upper}, V{}, error);
  }
};

// The rows of a tile: the same number for each input of a group. Blocks are [slot][input][row].
struct Grid {
  int inputs, rows;
  // A GPU gives a row so many threads, in a kernel that declares `kSpreads`. Each takes a run of
  // the slots and has a total of its own, so totals are [part][input][row].
  int parts = 1;
  const int* active = nullptr;  // for each input: whether its rows go on. If null, all do.

  NEWISE_INLINE std::size_t columns() const { return std::size_t(inputs) * rows; }
};

// Which of them a row kernel is called for. A vector of rows is never spread.
struct Lanes {
  int input, row;
  std::size_t column;       // of this input and row
  std::size_t pitch;        // between slots
  int part = 0, parts = 1;  // in this kernel
  int totals = 1;           // of each row

  NEWISE_INLINE std::size_t at(int slot) const { return slot * pitch + column; }
  NEWISE_INLINE std::size_t total() const { return at(part); }

  template <class T>
  NEWISE_INLINE double sum(const T* of_parts) const {
    double whole = of_parts[column];
    for (int each = 1; each < totals; ++each) whole += of_parts[at(each)];
    return whole;
  }

  // This part's run of so many slots.
  template <class V>
  NEWISE_INLINE Span share(int slots) const {
    if constexpr (kLanes<V> > 1) return {0, slots};
    const int each = (slots + parts - 1) / parts;
    return Span{part * each, (part + 1) * each}.within({0, slots});
  }

  // Where several slots add to one number, one part must do it all.
  template <class V>
  NEWISE_INLINE bool owns(int key) const {
    return kLanes<V> > 1 || key % parts == part;
  }

  // As Window::for_each, for this part's slots.
  template <class V, class Visit>
  NEWISE_INLINE void for_each(const Window& window, Shape shape, Visit visit) const {
    if constexpr (kLanes<V> > 1) {
      window.for_each(shape, visit);
    } else if (const Span slots = share<V>(window.size()); slots.size() > 0) {
      const Window box = window;
      Place place = box.place(slots.begin);
      for (int slot = slots.begin; slot < slots.end; ++slot) {
        visit(slot, element_at(shape, place), place);
        if (++place.x == box.xs.end) place.x = box.xs.begin, ++place.y;
        if (place.y == box.ys.end) place.y = box.ys.begin, ++place.channel;
      }
    }
  }
};

// One number for each row and each element of a window; outside the window all are zero.
template <class T>
struct Block {
  T* data = nullptr;
  Window window;
};

}  // namespace newise
