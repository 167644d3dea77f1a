// Bounds rows over only the inputs that meet the cuts.
#pragma once

#include <functional>

#include "branch/cuts.h"
#include "walk/lines.h"
#include "walk/selection.h"

namespace newise {

// For rows that have reached the input. `multiples` is null, or gets [cut][column].
template <class Device, class T>
void add_cuts(Tile<Device, T>& tile, Block<T> block, std::span<const LocalCut<T>> cuts,
              T* multiples = nullptr) {
  const State<Device, T>& state = tile.state();
  for (const LocalCut<T>& cut : cuts) {
    const auto scratch = tile.take(block.window);
    tile.launch(AddCut<T>{state[0], block, scratch, state.ball, cut.coefficients,
                          cut.constant(block.window), tile.totals(), multiples});
    if (multiples) multiples += tile.grid().columns();
  }
}

// `Lines`, with the cuts added to each row where it reaches the input.
template <class Device, class T, class Lines>
class UnderCuts : public Lines {
 public:
  using Held = typename Lines::Held;

  UnderCuts(Tile<Device, T>& tile, std::span<const LocalCut<T>> cuts, bool keeps_multiples = false)
      : Lines(tile),
        multiples(keeps_multiples * cuts.size() * tile.grid().columns()),
        cuts_(cuts) {}

  void input(Held block) {
    Tile<Device, T>& tile = this->tile_;
    const State<Device, T>& state = this->state_;
    if (watch) std::exchange(watch, nullptr)(block);
    // Over a ball, the inputs outside the window cannot all be at their best.
    if (state.ball.norm != Norm::kInfinity)
      block = tile.widened(Window::whole(state[0].shape), block);
    add_cuts<Device, T>(tile, block, cuts_, multiples.empty() ? nullptr : multiples.data());
    Lines::input(std::move(block));
  }

  // Sees the next walk's coefficients at the input.
  std::function<void(Block<T>)> watch;
  std::vector<T> multiples;  // of the last walk

 private:
  std::span<const LocalCut<T>> cuts_;
};

}  // namespace newise
