// Rows for chosen ends of chosen elements. This reads a device's memory, so it is for the CPU.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "walk/tile.h"

namespace newise {

// Which ends of an element's range want a row.
struct Wanted {
  bool upper, lower;
};

// Which rows can matter at a hidden node. Every end is sound without one, so this is only thrift.
// Rows come in two rounds: the first learns the signs before a ReLU, and the second does the rest.
template <class T>
class RowNeeds {
 public:
  // A sketch measures how far a sample's ends move, so it bounds them whatever their signs.
  RowNeeds(const Layer<T>& layer, const NodeFacts& facts, bool is_sketch, bool has_steps)
      : layer_(layer), facts_(facts), is_sketch_(is_sketch), has_steps_(has_steps) {
    for (int at = 0; at < layer.shape.size(); ++at) {
      if (std::isfinite(width(at))) still_width_ = std::max(still_width_, kStill * width(at));
    }
  }

  // Whether choosing rows beats whole tiles of them.
  bool saves_rows() const {
    int still = 0;
    for (int at = 0; at < layer_.shape.size(); ++at) still += is_still(at);
    return facts_.is_gate || 8 * still > layer_.shape.size();
  }

  // A ReLU that is on needs both ends all the same, as rounding is charged by the range.
  Wanted sign(int at) const {
    if (is_still(at) || (layer_.is_never_positive(at) && !is_sketch_)) return {};
    return {true, !defers_lower(at)};
  }

  Wanted rest(int at) const {
    if (is_still(at)) return {};
    if (!facts_.is_gate) return {true, true};
    if (layer_.is_never_positive(at)) return {};
    if (!has_steps_) return {false, defers_lower(at)};
    const bool bends = !(layer_.lower[at] + layer_.centre[at] >= 0) || facts_.range_passes_on;
    return {bends, bends};
  }

 private:
  // Of the widest range. Narrower ones come from rounding alone, as they do far from a patch.
  static constexpr double kStill = 1e-9;

  double width(int at) const { return layer_.upper[at] - layer_.lower[at]; }
  bool is_still(int at) const { return width(at) < still_width_; }
  // Its upper end may show that the ReLU is off.
  bool defers_lower(int at) const { return layer_.centre[at] < 0 && !is_sketch_; }

  const Layer<T>& layer_;
  const NodeFacts& facts_;
  bool is_sketch_, has_steps_;
  double still_width_ = 0;
};

// Rows of one node, near enough to each other to share a tile.
struct Selection {
  struct Row {
    Place place;
    int element;
    bool is_upper;

    int number() const { return 2 * element + is_upper; }
  };

  std::vector<Row> rows;
  Window window;

  int size() const { return static_cast<int>(rows.size()); }
};

// Gathers the rows that wanted(element) asks for from neighbouring tiles, up to `most` each.
template <class Choose>
std::vector<Selection> select(const std::vector<Window>& tiles, const Node& node, int most,
                              const Choose& wanted) {
  std::vector<Selection> selections;
  for (const Window& tile : tiles) {
    const auto add = [&](const Selection::Row& row) {
      // A wider window fills a tile with more rows, but each then multiplies more zeros.
      const auto is_near = [&](const Window& window) {
        const Window joined = window.joined(Window::around(row.place));
        return node.is_dense() ||
               (joined.ys.size() <= tile.ys.size() + 1 && joined.xs.size() <= tile.xs.size() + 3);
      };
      if (selections.empty() || selections.back().size() == most ||
          !is_near(selections.back().window)) {
        selections.emplace_back();
      }
      Selection& last = selections.back();
      last.rows.push_back(row);
      last.window = last.window.joined(Window::around(row.place));
    };
    tile.for_each(node.shape, [&](int, int element, Place place) {
      const Wanted ends = wanted(element);
      if (ends.upper) add({place, element, true});
      if (ends.lower) add({place, element, false});
    });
  }
  return selections;
}

// Narrows each chosen end to its row's bound, or replaces it by that.
template <class Device, class T, class Lines>
void bound_selection(Tile<Device, T>& tile, int node, const Selection& selection, Lines& lines,
                     bool keep_best = true) {
  auto seed = tile.zeros(selection.window);
  for (int at = 0; const Selection::Row& row : selection.rows) {
    seed.buffer.get()[selection.window.slot(row.place) * tile.grid().columns() + at++] =
        row.is_upper ? 1 : -1;
  }
  tile.substitute(node, std::move(seed), lines);
  for (int at = 0; const Selection::Row& row : selection.rows) {
    record_end(tile.state()[node], row.element, row.is_upper,
               finished(tile.totals()[at++], tile.model().row_underflow()), keep_best);
  }
}

}  // namespace newise
