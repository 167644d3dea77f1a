// The steps of back-substitution other than matrix products. A row is an upper bound:
//   what it bounds <= total + the sum, over its blocks, of coefficient * offset.
// Each kernel keeps that true in exact arithmetic, by paying for its own rounding into `total`.
#pragma once

#include "kernels/layer.h"

namespace newise {

template <class V, class T>
NEWISE_INLINE void add_to(T* to, V term) {
  store(to, load<V>(to) + term);
}

// Rows +offset for each element of the window, then rows -offset. The block is zero on entry.
template <class T>
struct SeedElements {
  static constexpr bool kVectorised = false;
  Block<T> block;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const int size = block.window.size();
    if (lanes.row < size) {
      block.data[lanes.at(lanes.row)] = 1;
    } else if (lanes.row < 2 * size) {
      block.data[lanes.at(lanes.row - size)] = -1;
    }
  }
};

// The pairs of outputs whose differences a pass bounds, [input][margin][2], and a run of them.
struct Margins {
  const int* pairs;
  int each;
  Span span;

  NEWISE_INLINE bool has(Lanes lanes) const { return lanes.row < span.size(); }
  NEWISE_INLINE std::size_t index(Lanes lanes) const {
    return std::size_t(lanes.input) * each + span.begin + lanes.row;
  }
  NEWISE_INLINE int first(Lanes lanes) const { return pairs[2 * index(lanes)]; }
  NEWISE_INLINE int second(Lanes lanes) const { return pairs[2 * index(lanes) + 1]; }
};

// A margin's lower bound is the negated upper bound of second - first.
template <class T>
struct SeedMargins {
  static constexpr bool kVectorised = false;
  Block<T> block;
  Margins margins;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    if (!margins.has(lanes)) return;
    block.data[lanes.at(margins.first(lanes))] -= 1;
    block.data[lanes.at(margins.second(lanes))] += 1;
  }
};

template <class T>
NEWISE_INLINE double finished(T total, double underflow) {
  return checked_upper(above(double(total) + underflow));
}

// `bound` is that of the offset, or for the lower end that of its negative.
template <class T>
NEWISE_INLINE void record_end(const Layer<T>& layer, std::size_t at, bool is_upper, double bound,
                              bool keep_best) {
  if (is_upper) {
    layer.upper[at] = keep_best ? smaller(bound, layer.upper[at]) : bound;
  } else {
    layer.lower[at] = keep_best ? larger(-bound, layer.lower[at]) : -bound;
  }
}

// Replaces the intervals of a window's elements by their rows' bounds, or narrows them.
template <class T>
struct RecordElements {
  static constexpr bool kVectorised = false;
  Layer<T> layer;
  Window window;
  const T* totals;
  double underflow;
  bool keep_best;
  bool is_gate;  // An interval that shows a ReLU to be off is then kept.

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const int size = window.size();
    if (lanes.row >= 2 * size) return;
    const bool is_upper = lanes.row < size;
    const Place place = window.place(is_upper ? lanes.row : lanes.row - size);
    const std::size_t at = layer.start(lanes.input) + element_at(layer.shape, place);
    record_end(layer, at, is_upper, finished(lanes.sum(totals), underflow),
               keep_best || (is_gate && is_upper && layer.is_never_positive(at)));
  }
};

template <class T>
struct RecordMargins {
  static constexpr bool kVectorised = false;
  Layer<T> output;
  const int* undefined;
  Margins margins;
  const T* totals;
  double underflow;
  bool keep_best;
  double* bounds;
  double* shares;  // of the margins at the centre, for deciding when to stop

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    shares[lanes.column] = kInfinity<double>;
    if (!margins.has(lanes)) return;
    const double* centre = output.centre + output.start(lanes.input);
    const double at_centre = below(centre[margins.first(lanes)] - centre[margins.second(lanes)]);
    const std::size_t at = margins.index(lanes);
    const double lost =
        undefined[lanes.input] ? kInfinity<double> : finished(lanes.sum(totals), underflow);
    const double bound = checked_lower(below(at_centre - lost));
    bounds[at] = keep_best ? larger(bound, bounds[at]) : bound;
    shares[lanes.column] = bounds[at] / absolute(at_centre);
  }
};

// Copies a run of margins' rows between a block and a table, [input][slot][margin].
template <class T>
struct ExchangeRows {
  static constexpr bool kVectorised = false, kSpreads = true;
  T* table;
  std::size_t per_input;
  Margins margins;
  T* block;
  int slots;
  bool to_block;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const bool is_margin = margins.has(lanes);  // Rows that only pad the tile get zeros.
    const std::size_t first = lanes.input * per_input + margins.span.begin + lanes.row;
    const Span own = lanes.share<V>(slots);
    for (int slot = own.begin; slot < own.end; ++slot) {
      const std::size_t at = first + std::size_t(slot) * margins.each;
      if (to_block) block[lanes.at(slot)] = is_margin ? table[at] : 0;
      if (!to_block && is_margin) table[at] = block[lanes.at(slot)];
    }
  }
};

// Pays for a linear node's rounding, before the rows go through it.
template <class T>
struct PaySlack {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> block;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const T* slack = layer.slack + layer.start(lanes.input);
    Sum<V> sum;
    lanes.for_each<V>(block.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      sum.add(absolute(load<V>(block.data + lanes.at(slot))) * slack[element]);
    });
    add_to(totals + lanes.total(), sum.total());
  }
};

template <class T>
struct ScaleRows {
  static constexpr bool kVectorised = true, kSpreads = true;
  Shape shape;
  Block<T> block;
  const T* weights;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    lanes.for_each<V>(block.window, shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      T* at = block.data + lanes.at(slot);
      store(at, load<V>(at) * weights[element]);
    });
  }
};

// `to` is zero on entry.
template <class T>
struct MapRows {
  static constexpr bool kVectorised = true, kSpreads = true;
  Shape shape;
  Block<T> from, to;
  const Place* origins;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    from.window.for_each(shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const Place origin = origins[element];
      if (origin.channel < 0) return;
      const int target = to.window.slot(origin);
      if (lanes.owns<V>(target))
        add_to(to.data + lanes.at(target), load<V>(from.data + lanes.at(slot)));
    });
  }
};

// Copies the elements of `part`, a window inside both blocks.
template <class T>
struct CopyRows {
  static constexpr bool kVectorised = true, kSpreads = true;
  Window part;
  Block<T> from, to;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    lanes.for_each<V>(part, Shape{}, [&](int, int, Place place) NEWISE_LAMBDA {
      store(to.data + lanes.at(to.window.slot(place)),
            load<V>(from.data + lanes.at(from.window.slot(place))));
    });
  }
};

// Adds the coefficients that reach a fork by a second path; `to` covers `from`.
template <class T>
struct MergeRows {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> from, to;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    Sum<V> sum;
    lanes.for_each<V>(
        from.window, layer.shape, [&](int slot, int element, Place place) NEWISE_LAMBDA {
          T* at = to.data + lanes.at(to.window.slot(place));
          const V merged = load<V>(at) + load<V>(from.data + lanes.at(slot));
          store(at, merged);
          // One roundoff pays for the addition, and the second for summing these payments.
          const double reach = layer.template offsets<double>(start + element).magnitude();
          sum.add(absolute(merged) * T(above<T>(2.0 * kRoundoff<T> * reach)));
        });
    add_to(totals + lanes.total(), sum.total());
  }
};

// With flat lines, as at the input, nothing is left of the block.
template <class T, bool Flat>
struct ApplyLines {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Block<T> block;
  T* totals;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    Sum<V> sum;
    lanes.for_each<V>(block.window, layer.shape, [&](int slot, int element, Place) NEWISE_LAMBDA {
      const V coefficient = load<V>(block.data + lanes.at(slot));
      const Line<V> line = layer.line_for(start + element, coefficient);
      sum.add(coefficient * line.intercept);
      if constexpr (!Flat) store(block.data + lanes.at(slot), coefficient * line.slope);
    });
    add_to(totals + lanes.total(), sum.total());
  }
};

// Moves coefficients to the sources of a max-pool's lines, whose intercepts a flat ApplyLines has
// paid. `to` is zero on entry.
template <class T>
struct UnpoolRows {
  static constexpr bool kVectorised = true, kSpreads = true;
  Layer<T> layer;
  Shape operand_shape;
  Block<T> from, to;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    const std::size_t start = layer.start(lanes.input);
    const auto target = [&](int source) NEWISE_LAMBDA {
      return to.data + lanes.at(to.window.slot(Window::whole(operand_shape).place(source)));
    };
    from.window.for_each(layer.shape, [&](int slot, int element, Place place) NEWISE_LAMBDA {
      if (!lanes.owns<V>(place.channel)) return;  // Windows overlap only within a channel.
      const std::size_t at = start + element;
      const V coefficient = load<V>(from.data + lanes.at(slot));
      add_to(target(layer.ceiling.source[at]), larger(V{}, coefficient) * layer.ceiling.slope[at]);
      add_to(target(layer.floor.source[at]), smaller(V{}, coefficient) * layer.floor.slope[at]);
    });
  }
};

}  // namespace newise
