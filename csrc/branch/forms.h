// The linear functions of the input that enclose each output, as rows give them.
#pragma once

#include "branch/narrowing.h"

namespace newise {

// After a pass over one region, writes [2, outputs, inputs + 1]: the coefficients and the constant
// of a function above each output, and then of one above its negative.
template <class Device, class T>
void write_forms(Tile<Device, T>& tile, const State<Device, T>& state, int steps, double* forms) {
  const Graph& graph = tile.model().graph();
  const int output = graph.output(), outputs = graph[output].shape.size();
  const std::size_t pitch = graph[0].shape.size() + 1;
  std::fill_n(forms, 2 * outputs * pitch, 0);
  for (int form = 1; form <= 2 * outputs; ++form) forms[form * pitch - 1] = kInfinity<double>;
  if (*state.undefined) return;

  for (const Window& window :
       graph.tiles(output, Device::template tile_rows<T>(graph[output]) / 2)) {
    Selection selection{{}, window};
    window.for_each(Shape{}, [&](int, int, Place place) { selection.places.push_back(place); });
    const int rows = 2 * window.size();
    tile.begin(state, rows);
    std::vector<double> best(rows, kInfinity<double>);
    std::vector<Cut<T>> found(rows);
    const auto element = [&](int row) {
      return element_at(graph[output].shape, selection.places[row / 2]);
    };
    const auto note = [&](Block<T> block) {
      for (int row = 0; row < rows; ++row) {
        CheckedSum constant(finished(tile.totals()[row], tile.model().row_underflow()));
        constant.add(row % 2 ? -1 : 1, state[output].centre[element(row)]);
        found[row] = form_of(state[0], block, tile.grid().columns(), row, constant);
      }
    };
    UnderCuts<Device, T, OwnLines<Device, T>> lines(tile, {});
    for (int step = 0;; lines.improve(step++)) {
      lines.watch = note;
      narrow_elements(tile, output, selection, lines);
      if (lines.watch) note({});  // No coefficient reached the input.
      for (int row = 0; row < rows; ++row) {
        // A coefficient that is not finite leaves no total that is.
        if (!(std::isfinite(tile.totals()[row]) && tile.totals()[row] < best[row])) continue;
        best[row] = tile.totals()[row];
        double* form = forms + (row % 2 * outputs + element(row)) * pitch;
        *std::ranges::copy(found[row].coefficients, form).out = found[row].constant;
      }
      if (step == steps || !lines.can_improve()) break;
    }
  }
}

}  // namespace newise
