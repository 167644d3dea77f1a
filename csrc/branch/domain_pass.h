// Bounds a domain's nodes: intervals for all, and new rows for the elements that matter.
#pragma once

#include "branch/confines.h"
#include "branch/narrowing.h"
#include "walk/pass.h"

namespace newise {

template <class Device, class T>
class DomainPass {
 public:
  // `query` holds the domain's region.
  DomainPass(const Model<Device, T>& model, Worker<Device, T>& worker,
             const Tiles<Device, T>& tiles, const Query& query, const Confines<T>& confines,
             const Domain<T>& domain)
      : model_(model),
        graph_(model.graph()),
        worker_(worker),
        state_(*worker.state),
        tiles_(tiles),
        query_(query),
        confines_(confines),
        domain_(domain),
        blame_(graph_[0].shape.size()) {}

  // Takes `steps` for each hidden row. A light pass has no such rows, and only inherits their
  // ranges. Returns whether anything is left of the domain.
  bool bound_nodes(int steps, bool is_light = false) {
    if (query_.regions.norm == Norm::kInfinity && !start_from_box()) return false;
    const bool is_root = !domain_.goal;
    query_.effort.hidden_steps = steps;  // for the diagonals of products
    Pass pass(model_, worker_.device, state_, query_, tiles_);
    return pass.propagate_all({0, 1}, [&](int node) {
      if (!has_kept_ranges(graph_, node)) return true;
      if (node == 0) {
        cuts_ = confines_.cuts_in(state_[0], model_.sum_error());
        constraints_ = cuts_.size();
        for (const Cut<T>& cut : domain_.known->cuts) {
          cuts_.emplace_back(cut, state_[0], model_.sum_error());
        }
      } else if (!is_light && (is_root || !cuts_.empty() || domain_.narrowing.narrows())) {
        bound_again(node, steps);
      }
      return inherit(node);
    });
  }

  Knowledge<T> knowledge() const {
    Knowledge<T> known = ranges_in<T>(graph_, state_);
    // Otherwise rounding would widen a split at zero, and it would be made again.
    for (int node = 0; node < graph_.size(); ++node) {
      Box& box = known.ranges[node];
      for (std::size_t at = 0; at < box.size(); ++at) narrow(box[at], domain_.range(node, at));
    }
    for (std::size_t at = 0; at < box_.size(); ++at) narrow(known.ranges[0][at], box_[at]);
    return known;
  }

  std::span<const LocalCut<T>> constraints() const { return std::span(cuts_).first(constraints_); }

  // For each input, the importance that a unit of its width adds to hidden elements.
  const std::vector<double>& blame() const { return blame_; }

 private:
  bool start_from_box() {
    const int inputs = graph_[0].shape.size();
    box_.resize(inputs);
    for (int at = 0; at < inputs; ++at) box_[at] = domain_.range(0, at);
    for (const Cut<T>& cut : domain_.known->cuts) {
      if (!clip(box_, cut)) return false;
    }
    if (!confines_.tighten(box_)) return false;
    corners_.resize(3 * std::size_t(inputs));
    double *centre = corners_.data(), *lower = centre + inputs, *upper = lower + inputs;
    for (int at = 0; at < inputs; ++at) {
      lower[at] = box_[at].lower, upper[at] = box_[at].upper;
      centre[at] = clamped(lower[at] / 2 + upper[at] / 2, lower[at], upper[at]);
    }
    query_.regions = {1, centre, &kInfinity<double>, Norm::kInfinity, lower, upper};
    return true;
  }

  bool inherit(int node) {
    const Layer<T>& layer = state_[node];
    for (int at = 0; at < layer.shape.size(); ++at) {
      if (!std::isfinite(layer.centre[at])) continue;
      Interval<double> offsets = layer.template offsets<double>(at);
      if (!narrow(offsets, domain_.range(node, at).shifted(-layer.centre[at]))) return false;
      layer.lower[at] = offsets.lower, layer.upper[at] = offsets.upper;
    }
    return true;
  }

  void bound_again(int node, int steps) {
    const std::vector<Selection> selections =
        select(model_[node].tiles, graph_[node], Device::template tile_rows<T>(graph_[node]),
               [&](int element) {
                 const bool matters = domain_.known->importance[node][element] > 0;
                 return Wanted{matters, matters};
               });
    const bool wants_blame = domain_.goal && domain_.goal->splits_inputs;
    std::vector<std::vector<double>> blames(selections.size());
    tiles_(static_cast<int>(selections.size()), [&](int index, Tile<Device, T>& tile) {
      const Selection& selection = selections[index];
      tile.begin(state_, selection.size());
      BestWalks best(query_.page, tile, selection.size());
      const auto walk = [&](auto& lines) {
        bound_selection(tile, node, selection, lines);
        best.consider(lines, lines.multiples);
      };
      const auto first_walk = [&](auto& lines) {
        if (wants_blame) {
          lines.watch = [&](Block<T> block) {
            blames[index] = blame_for(node, selection, block, tile.grid().columns());
          };
        }
        walk(lines);
      };
      if (steps == 0) {
        UnderCuts<Device, T, SharedLines<Device, T>> lines(tile, cuts_, query_.page);
        first_walk(lines);
      } else {
        UnderCuts<Device, T, OwnLines<Device, T>> lines(tile, cuts_, query_.page);
        first_walk(lines);
        for (int step = 0; step < steps && lines.can_improve(); ++step) {
          lines.improve(lines.rate_of(step));
          walk(lines);
        }
      }
      best.write(node, [&](int row) { return selection.rows[row].number(); });
    });
    for (const std::vector<double>& blame : blames) {
      for (std::size_t at = 0; at < blame.size(); ++at) blame_[at] += blame[at];
    }
  }

  // Shares each element's importance among the inputs, as its rows' coefficients do.
  std::vector<double> blame_for(int node, const Selection& selection, Block<T> block,
                                std::size_t pitch) const {
    const Layer<T>& input = state_[0];
    std::vector<double> blame(input.shape.size()), weights(selection.size());
    const auto for_each = [&](auto visit) {
      block.window.for_each(input.shape, [&](int slot, int element, Place) {
        const double span = input.upper[element] - input.lower[element];
        const bool is_fixed = span < 1e-12 * absolute(input.centre[element]) + 1e-300;
        for (std::size_t row = 0; row < weights.size() && !is_fixed; ++row) {
          visit(element, row, absolute(block.data[slot * pitch + row]), span);
        }
      });
    };
    for_each([&](int, int row, double size, double span) { weights[row] += size * span; });
    for (std::size_t row = 0; row < weights.size(); ++row) {
      const int element = selection.rows[row].element;
      weights[row] = domain_.known->importance[node][element] / (weights[row] + 1e-100);
    }
    for_each([&](int at, int row, double size, double) { blame[at] += size * weights[row]; });
    return blame;
  }

  const Model<Device, T>& model_;
  const Graph& graph_;
  Worker<Device, T>& worker_;
  State<Device, T>& state_;
  const Tiles<Device, T>& tiles_;
  Query query_;
  const Confines<T>& confines_;
  const Domain<T>& domain_;
  Box box_;
  std::vector<LocalCut<T>> cuts_;
  std::size_t constraints_ = 0;  // how many of the first cuts are those
  std::vector<double> corners_, blame_;
};

}  // namespace newise
