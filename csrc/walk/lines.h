// The visitors that prove bounds: with the lines that all rows share, and with each row's own.
#pragma once

#include <algorithm>
#include <numeric>

#include "kernels/own_lines.h"
#include "kernels/planes.h"
#include "walk/tile.h"

namespace newise {

template <class Device, class T>
class SharedLines {
 public:
  using Held = typename Tile<Device, T>::Held;
  static constexpr bool kProves = true, kWholeWindows = false, kOwn = false;

  explicit SharedLines(Tile<Device, T>& tile) : tile_(tile), state_(tile.state()) {}

  bool stops_at_lines() const { return state_.flat_lines; }

  void activation(int node, Block<T> block) {
    tile_.launch(ApplyLines<T, false>{state_[node], block, tile_.totals()});
  }

  void pool(int node, Block<T> block, Block<T> unpooled) {
    tile_.launch(ApplyLines<T, true>{state_[node], block, tile_.totals()});
    tile_.launch(UnpoolRows<T>{state_[node], graph().operand_shape(node), block, unpooled});
  }

  void product(int node, Block<T> block, Sides<T> factors) {
    apply_planes(node, RowPlanes<T, false>{state_.factors(node), {}}, block, factors);
  }

  void input(Block<T> block) {
    if (state_.ball.norm == Norm::kInfinity) {
      tile_.launch(ApplyLines<T, true>{state_[0], block, tile_.totals()});
    } else {
      tile_.launch(BoundOverBall<T>{state_[0], block, state_.ball, tile_.model().sum_error(),
                                    tile_.totals()});
    }
  }

 protected:
  const Graph& graph() const { return tile_.model().graph(); }

  template <bool Tuned>
  void apply_planes(int node, const RowPlanes<T, Tuned>& planes, Block<T> block, Sides<T> factors) {
    tile_.launch(ApplyLines<T, true>{state_[node], block, tile_.totals()});
    tile_.launch(ApplyPlanes<T, Tuned>{planes,
                                       block,
                                       {factors[0].data, factors[1].data},
                                       T(tile_.model().sum_error()),
                                       tile_.totals()});
    for (int side : {0, 1}) {
      tile_.launch(PayShifts<T>{planes.factors.sides[side], graph().operand_shape(node, side),
                                factors[side], T(tile_.model().sum_error()), tile_.totals()});
    }
  }

  Tile<Device, T>& tile_;
  const State<Device, T>& state_;
};

// The first walk uses the shared lines. Each `improve` then moves the rows' positions, and later
// walks use the lines that those stand for.
template <class Device, class T>
class OwnLines : public SharedLines<Device, T> {
  using Shared = SharedLines<Device, T>;

 public:
  using Held = typename Shared::Held;
  using Shared::Shared;
  static constexpr bool kOwn = true;

  void activation(int node, Block<T> block) {
    const Layer<T>& layer = state_[node];
    with_curve(graph()[node].function, [&]<class Curve>(Curve) {
      if (has_positions_) {
        const Held spare = tile_.take(block.window);
        T* touches = spare.buffer.get();
        const ApplyOwnLines<T, Curve> apply{layer,
                                            block,
                                            lines(node),
                                            touches,
                                            T(graph()[node].leak),
                                            tile_.model()[node].row_error,
                                            tile_.totals()};
        if constexpr (kIsSCurve<Curve>) {
          this->tile_.launch(TouchCurve<T, Curve>{layer, block, lines(node), touches}, apply);
        } else {
          this->tile_.launch(apply);
        }
      } else {
        tile_.launch(NoteSharedLines<T, Curve>{layer, block, lines(node)},
                     ApplyLines<T, false>{layer, block, tile_.totals()});
      }
    });
    last_tuned_ = std::max(last_tuned_, node);
  }

  void product(int node, Block<T> block, Sides<T> factors) {
    tile_.launch(CopyRows<T>{block.window, block, {coefficients(node), block.window}});
    if (has_positions_) {
      this->apply_planes(node, planes(node), block, factors);
    } else {
      move_positions(node, {{{nullptr, factors[0].window}, {nullptr, factors[1].window}}});
      Shared::product(node, block, factors);
    }
    last_tuned_ = std::max(last_tuned_, node);
  }

  void pool(int node, Block<T> block, Block<T> unpooled) {
    tile_.launch(CopyRows<T>{block.window, block, {tile_.kept(node, 0), block.window}});
    Shared::pool(node, block, unpooled);
  }

  void input(Held block) {
    if (!has_positions_) tile_.launch(NoteTotals<T>{tile_.totals(), tile_.noted()});
    Shared::input(block);
    at_input_ = std::move(block);
  }

  void activation_values(int node, Block<T> values) {
    with_curve(graph()[node].function, [&]<class Curve>(Curve) {
      tile_.launch(FollowLines<T, Curve>{state_[node], values, lines(node), rate_});
    });
  }

  void pool_values(int node, Block<T> from, Block<T> to) {
    tile_.launch(
        FollowPool<T>{state_[node], graph().operand_shape(node), from, to, tile_.kept(node, 0)});
  }

  void product_values(int node, Sides<T> factors, Block<T> to) {
    tile_.launch(FollowPlanes<T>{
        planes(node), state_[node], {factors[0].data, factors[1].data}, to, coefficients(node)});
    move_positions(node, factors);
  }

  bool can_improve() const { return last_tuned_ > 0 && at_input_; }

  // After the first walk: whether any row owes more than `share` of its bound to its lines.
  bool is_loose(double share) {
    return tile_.goes_on_if_any(IsLoose<T>{tile_.noted(), tile_.totals(), share});
  }

  // Whether the last walk moved the sum of the rows' bounds by more than this share, since the
  // previous call. It reads the device's memory.
  bool has_gained(double share) {
    const T* bounds = tile_.totals();
    const double total = std::accumulate(bounds, bounds + tile_.grid().columns(), 0.0);
    return !(std::abs(std::exchange(last_total_, total) - total) <= share * total);
  }

  // Step sizes of 2 / (step + 4) make each position an average of the worst points so far.
  static T rate_of(int step) { return T(2) / T(step + 4); }

  // Moves the positions this share of the way to the worst points.
  void improve(T rate) { improve(rate, *this); }

  // `follower` is this visitor, as the class that extends it.
  template <class Follower>
  void improve(T rate, Follower& follower) {
    rate_ = rate;
    tile_.launch(FindWorstInput<T>{state_[0], at_input_, state_.ball});
    tile_.push_forward(std::move(at_input_), last_tuned_, follower);
    has_positions_ = true;
  }

  // Copies the positions of a run of margins to or from a table on the device, where they are
  // [input][element of a site][margin].
  void exchange_positions(T* table, const Margins& margins, bool restore) {
    for (const Site& site : graph().sites()) {
      const int slots = restore ? graph()[site.operand].shape.size() : tile_.window(site).size();
      tile_.launch(ExchangeRows<T>{table + site.first * margins.each,
                                   graph().site_elements() * margins.each, margins,
                                   tile_.kept(site.node, 0, site.side), slots, restore});
    }
    has_positions_ |= restore;
  }

 protected:
  using Shared::graph;
  using Shared::state_;
  using Shared::tile_;

  bool has_positions_ = false;
  T rate_ = 0;
  Held at_input_;

  // Those that met a product in the last walk.
  T* coefficients(int node) const { return tile_.kept(node, 1); }

 private:
  RowPlanes<T, true> planes(int node) const {
    return {state_.factors(node), {tile_.kept(node, 0, 0), tile_.kept(node, 0, 1)}};
  }

  void move_positions(int node, Sides<T> factors) {
    for (int side : {0, 1}) {
      tile_.launch(MovePositions<T>{state_.factors(node).sides[side],
                                    graph().operand_shape(node, side), factors[side],
                                    tile_.kept(node, 0, side), rate_});
    }
  }

  RowLines<T> lines(int node) const {
    return {tile_.kept(node, 0), tile_.kept(node, 1), tile_.kept(node, 2)};
  }

  int last_tuned_ = 0;
  double last_total_ = kInfinity<double>;
};

}  // namespace newise
