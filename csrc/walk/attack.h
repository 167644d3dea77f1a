// Searches for the nearest points at which a margin is lost, with one attempt for each row.
#pragma once

#include <cmath>
#include <numbers>

#include "kernels/attack.h"
#include "walk/plain_network.h"
#include "walk/team.h"

namespace newise {

template <class Device, class T>
class Attacker {
 public:
  using Held = typename Tile<Device, T>::Held;

  // `share` is the part of the whole call that this tile is.
  Attacker(Tile<Device, T>& tile, Margins margins, double share)
      : tile_(tile),
        state_(tile.state()),
        graph_(tile.model().graph()),
        margins_(margins),
        share_(share),
        network_(tile, T(kDeadSlope)) {}

  // `points` is [input][element][margin], and `radii` and `norms` [input][margin], on the device.
  // Each norm starts as infinity.
  void run(Pursuit pursuit, T* radii, T* points, T* norms) {
    const Grid grid = tile_.grid();
    const Window all = Window::whole(graph_[0].shape);
    const Held point = tile_.zeros(all), best_point = tile_.zeros(all);
    const auto numbers = Device::template zeros<T>(3 * grid.columns());
    const Attempts<T> attempts{point.buffer.get(), best_point.buffer.get(), numbers.get(),
                               numbers.get() + grid.columns(), numbers.get() + 2 * grid.columns()};
    const auto exchange = [&](T* table, T* block, int slots, bool to_block) {
      tile_.launch(ExchangeRows<T>{table, std::size_t(slots) * margins_.each, margins_, block,
                                   slots, to_block});
    };
    exchange(points, attempts.point, all.size(), true);
    exchange(radii, attempts.radius, 1, true);
    exchange(norms, attempts.best_norm, 1, true);

    try {
      for (int step = 0; step < pursuit.steps; ++step) {
        advance(attempts, step, pursuit);
        if constexpr (!Device::kHostMemory) {
          if (step % kStepsAhead == kStepsAhead - 1) tile_.device().catch_up();
        }
        Team::credit(share_ / pursuit.steps);
      }
    } catch (const Stopped&) {
      // The best points change only at the end of a step, so they are still good.
    }

    exchange(points, attempts.best_point, all.size(), false);
    exchange(norms, attempts.best_norm, 1, false);
  }

 private:
  // Where every path is dead, a trace of slope at the ReLUs still shows the way out.
  static constexpr double kDeadSlope = 1e-4;
  static constexpr int kStepsAhead = 16;  // that a GPU is given before the clock is read again

  void advance(const Attempts<T>& attempts, int step, Pursuit pursuit) {
    const int output = graph_.output();
    const Window all = Window::whole(graph_[0].shape);
    Held values = tile_.take(all);
    tile_.launch(CopyRows<T>{all, {attempts.point, all}, values});
    tile_.open_all_windows();
    values = tile_.push_forward(std::move(values), output, network_);
    tile_.launch(MeasureLead<T>{state_[output], values, margins_, attempts.lead});
    values = tile_.zeros(values.window);
    tile_.launch(SeedMargins<T>{values, margins_});
    tile_.substitute(output, std::move(values), network_);
    Held gradient = network_.take_gradient();
    if (!gradient) return;

    // Steps shrink along a cosine, and the last few only slide along the ray to the boundary.
    const double progress = std::min(1.0, step / std::max(1.0, pursuit.steps - 4.0));
    const double share =
        step == 0 && !pursuit.fixed ? 1 : 0.25 * (1 + std::cos(std::numbers::pi * progress));
    const double most_growth = step == 0 ? 2 : 1.3;
    tile_.launch(AdvanceAttempts<T>{state_[0], gradient, attempts, state_.ball, T(share),
                                    T(most_growth), pursuit.fixed});
  }

  Tile<Device, T>& tile_;
  const State<Device, T>& state_;
  const Graph& graph_;
  Margins margins_;
  double share_;
  PlainNetwork<Device, T> network_;
};

}  // namespace newise
