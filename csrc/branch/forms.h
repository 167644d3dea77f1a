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

  const int most = Device::template tile_rows<T>(graph[output]);
  const auto both_ends = [](int) { return Wanted{true, true}; };
  for (const Selection& selection :
       select(graph.tiles(output, most / 2), graph[output], most, both_ends)) {
    const int rows = selection.size();
    tile.begin(state, rows);
    std::vector<double> best(rows, kInfinity<double>);
    std::vector<Cut<T>> found(rows);
    const auto element = [&](int row) { return selection.rows[row].element; };
    const auto is_lower = [&](int row) { return !selection.rows[row].is_upper; };
    const auto note = [&](Block<T> block) {
      for (int row = 0; row < rows; ++row) {
        CheckedSum constant(finished(tile.totals()[row], tile.model().row_underflow()));
        constant.add(is_lower(row) ? -1 : 1, state[output].centre[element(row)]);
        found[row] = form_of(state[0], block, tile.grid().columns(), row, constant);
      }
    };
    UnderCuts<Device, T, OwnLines<Device, T>> lines(tile, {});
    for (int step = 0;; lines.improve(lines.rate_of(step++))) {
      lines.watch = note;
      bound_selection(tile, output, selection, lines);
      if (lines.watch) note({});  // No coefficient reached the input.
      for (int row = 0; row < rows; ++row) {
        // A coefficient that is not finite leaves no total that is.
        if (!(std::isfinite(tile.totals()[row]) && tile.totals()[row] < best[row])) continue;
        best[row] = tile.totals()[row];
        double* form = forms + (is_lower(row) * outputs + element(row)) * pitch;
        *std::ranges::copy(found[row].coefficients, form).out = found[row].constant;
      }
      if (step == steps || !lines.can_improve()) break;
    }
  }
}

}  // namespace newise
