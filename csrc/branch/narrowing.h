// Bounds chosen hidden elements again, over the inputs that meet the cuts.
#pragma once

#include <functional>

#include "branch/cuts.h"
#include "walk/lines.h"

namespace newise {

// For rows that have reached the input.
template <class Device, class T>
void add_cuts(Tile<Device, T>& tile, Block<T> block, std::span<const LocalCut<T>> cuts) {
  const State<Device, T>& state = tile.state();
  for (const LocalCut<T>& cut : cuts) {
    const auto scratch = tile.take(block.window);
    tile.launch(AddCut<T>{state[0], block, scratch, state.ball, cut.coefficients,
                          cut.constant(block.window), tile.totals()});
  }
}

// `Lines`, with the cuts added to each row where it reaches the input.
template <class Device, class T, class Lines>
class UnderCuts : public Lines {
 public:
  using Held = typename Lines::Held;

  UnderCuts(Tile<Device, T>& tile, std::span<const LocalCut<T>> cuts) : Lines(tile), cuts_(cuts) {}

  void input(Held block) {
    Tile<Device, T>& tile = this->tile_;
    const State<Device, T>& state = this->state_;
    if (watch) std::exchange(watch, nullptr)(block);
    // Over a ball, the inputs outside the window cannot all be at their best.
    if (state.ball.norm != Norm::kInfinity)
      block = tile.widened(Window::whole(state[0].shape), block);
    add_cuts<Device, T>(tile, block, cuts_);
    Lines::input(std::move(block));
  }

  // Sees the next walk's coefficients at the input.
  std::function<void(Block<T>)> watch;

 private:
  std::span<const LocalCut<T>> cuts_;
};

// Some elements of one node, near enough to each other to share a tile.
struct Selection {
  std::vector<Place> places;
  Window window;
};

// Gathers the important elements of neighbouring tiles.
inline std::vector<Selection> select(const std::vector<Window>& tiles, const Node& node,
                                     const std::vector<float>& importance, std::size_t most) {
  std::vector<Selection> selections;
  for (const Window& tile : tiles) {
    tile.for_each(node.shape, [&](int, int element, Place place) {
      if (!(importance[element] > 0)) return;
      // A wider window fills a tile with more rows, but each then multiplies more zeros.
      const auto is_near = [&](const Window& window) {
        const Window joined = window.joined(Window::around(place));
        return node.is_dense() ||
               (joined.ys.size() <= tile.ys.size() + 1 && joined.xs.size() <= tile.xs.size() + 3);
      };
      if (selections.empty() || selections.back().places.size() == most ||
          !is_near(selections.back().window)) {
        selections.emplace_back();
      }
      Selection& last = selections.back();
      last.places.push_back(place);
      last.window = last.window.joined(Window::around(place));
    });
  }
  return selections;
}

// Rows 2i and 2i + 1 bound element i from above and from below.
template <class Device, class T, class Lines>
void narrow_elements(Tile<Device, T>& tile, int node, const Selection& selection, Lines& lines) {
  const Layer<T>& layer = tile.state()[node];
  auto seed = tile.zeros(selection.window);
  for (std::size_t at = 0; at < selection.places.size(); ++at) {
    T* rows =
        seed.buffer.get() + selection.window.slot(selection.places[at]) * tile.grid().columns();
    rows[2 * at] = 1;
    rows[2 * at + 1] = -1;
  }
  tile.substitute(node, std::move(seed), lines);
  for (std::size_t at = 0; at < selection.places.size(); ++at) {
    const int element = element_at(layer.shape, selection.places[at]);
    const auto bound = [&](int row) {
      return finished(tile.totals()[row], tile.model().row_underflow());
    };
    layer.upper[element] = smaller(bound(2 * at), layer.upper[element]);
    layer.lower[element] = larger(-bound(2 * at + 1), layer.lower[element]);
  }
}

}  // namespace newise
