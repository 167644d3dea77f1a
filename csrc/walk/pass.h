// One pass: bounds every node in order for a group of inputs, and then the margins.
#pragma once

#include <vector>

#include "engine.h"
#include "kernels/relax_neurons.h"
#include "walk/attack.h"
#include "walk/lines.h"
#include "walk/notes.h"
#include "walk/selection.h"
#include "walk/sketch.h"
#include "walk/team.h"

namespace newise {

struct MethodTraits {
  Rule rule;       // of the lines that all rows share
  bool optimizes;  // each row then tunes lines of its own
};

inline MethodTraits traits_of(Method method) {
  switch (method) {
    case Method::kNewise:
      return {Rule::kNewise, false};
    case Method::kDeepCert:
      return {Rule::kDeepCert, false};
    case Method::kVeriNet:
      return {Rule::kVeriNet, false};
    case Method::kRobustVerifier:
      return {Rule::kRobustVerifier, false};
    case Method::kIntervals:
      return {Rule::kFlat, false};
    case Method::kOptimized:
      return {Rule::kVeriNet, true};
  }
  no_such_case();
}

template <class Device, class T>
class Pass {
 public:
  Pass(const Model<Device, T>& model, Device& device, State<Device, T>& state, const Query& query,
       const Tiles<Device, T>& tiles)
      : model_(model),
        graph_(model.graph()),
        device_(device),
        state_(state),
        query_(query),
        tiles_(tiles),
        rule_(traits_of(query.method).rule) {}

  // The pass counts for this share of the call's progress.
  void bound_nodes(Span group, double share) {
    share_ = share;
    products_ = margin_products();
    for (int node = 0; node < graph_.size(); ++node) {
      const int sets = needs_rows(node) + 2 * needs_diagonals(node);
      if (sets > 0) products_ += sets * model_.row_products(node);
    }
    propagate_all(group, [&](int node) {
      if (!needs_rows(node)) return true;
      bound_elements(node);
      return true;
    });
  }

  // Gives each node an interval, and lets narrow(node) improve it. Stops if that returns false.
  template <class Narrow>
  bool propagate_all(Span group, Narrow narrow) {
    group_ = group;
    for (int node = 0; node < graph_.size(); ++node) {
      // Each of an element's four terms is multiplied, in float64 and one input at a time.
      device_.pace(16 * group.size() * graph_.step_products(node, graph_[node].shape.size()));
      node == 0 ? start_region() : propagate(node);
      if (graph_[node].has_known_range()) launch(node, KeepKnownRange<T>{state_[node]});
      if (query_.page && node > 0 && !graph_[node].is_linear())
        query_.page->add(shared_lines(node, state_[node]));
      if (const double limit = graph_[node].limit; limit < kInfinity<double>) {
        launch(node, CheckLimit<T>{state_[node], limit, state_.undefined});
      }
      if (needs_diagonals(node)) bound_diagonals(node);
      if (!narrow(node)) return false;
    }
    return true;
  }

  // Writes proved lower bounds to the host, [group's inputs][margins].
  void bound_margins(double* bounds) {
    const std::size_t count = std::size_t(group_.size()) * query_.margins;
    const auto results = Device::template uninitialised<double>(count);
    for_margin_tiles([&](Tile<Device, T>& tile, const Margins& margins) {
      BestWalks best(query_.page, tile, margins.span.size());
      bound_margin_tile(tile, margins, results.get(), best);
      best.write(-1, [&](int row) { return margins.span.begin + row; });
      Team::credit(share_of(margins));
    });
    device_.download(bounds, 0, results.get(), 0, count, 1);
  }

  // The arrays are the whole batch's; see Engine::attack.
  void attack(Pursuit pursuit, T* radii, T* offsets, T* norms) {
    const auto part = [&](T* array, std::size_t size) {
      size *= query_.margins;
      return Staged<Device, T>(device_, array + group_.begin * size, group_.size() * size);
    };
    const Staged sizes = part(radii, 1), points = part(offsets, graph_[0].shape.size());
    const Staged found = part(norms, 1);
    try {
      for_margin_tiles([&](Tile<Device, T>& tile, const Margins& margins) {
        Attacker(tile, margins, share_of(margins))
            .run(pursuit, sizes.get(), points.get(), found.get());
      });
    } catch (const Stopped&) {
      // The tiles that did end have their findings.
    }
    points.fetch();
    found.fetch();
  }

 private:
  // Hidden rows that owe less than this share of their bounds to lines get no steps.
  static constexpr double kLooseShare = 0.01;
  // Hidden rows have few steps, and the first worst point says more than the midpoint does. Where
  // every curve is smooth, a step that gains less than the second share leaves next to nothing.
  static constexpr double kFirstRate = 0.75, kWorthALastStep = 0.1;
  // Positions from a nearby radius are already good, so they start with shorter steps.
  static constexpr int kResumedStep = 4;

  bool optimizes() const { return traits_of(query_.method).optimizes; }

  // A step's gain is read from the device's memory.
  bool skips_steps() const { return Device::kHostMemory && query_.effort.settled > 0; }

  bool keeps_best() const { return optimizes() || !graph_.is_classic(); }

  bool over_box() const { return query_.regions.norm == Norm::kInfinity; }

  double margin_products() const { return query_.margins * (graph_.products() + 1); }

  // Of the whole call, for so many multiplications for each of the group's inputs.
  double share_of(double products) const { return products / products_ * share_; }

  double share_of(const Margins& margins) const {
    return share_of(margin_products() * margins.span.size() / query_.margins);
  }

  bool follows_lines(int node) const {
    return over_box() && graph_.facts(node).monotone && query_.ranges != Ranges::kEveryNode;
  }

  // Whether back-substitution is wanted here and could beat the interval that `propagate` gave.
  bool needs_rows(int node) const {
    const NodeFacts& facts = graph_.facts(node);
    if (model_[node].tiles.empty()) return false;
    if (facts.first_product && !over_box() && rule_ == Rule::kFlat) return true;
    const bool wanted = facts.feeds_relaxation || query_.ranges == Ranges::kEveryNode ||
                        (facts.feeds_output && query_.ranges == Ranges::kOutput);
    return wanted && rule_ != Rule::kFlat && !(facts.first_product && over_box()) &&
           !follows_lines(node);
  }

  bool needs_diagonals(int node) const { return graph_.facts(node).has_diagonals && optimizes(); }

  template <class Kernel>
  void launch(int node, const Kernel& kernel) {
    device_.for_neurons(group_.size(), graph_[node].shape.size(), kernel);
  }

  void start_region() {
    const Regions& regions = query_.regions;
    const Layer<T>& input = state_[0];
    const std::size_t size = input.shape.size();
    const auto upload = [&](double* to, const double* from) {
      device_.upload(to, input.pitch, from + group_.begin * size, size, size, group_.size());
    };
    const bool limited = regions.lower != nullptr;
    upload(input.centre, regions.centres);
    if (limited) {
      upload(input.lower, regions.lower);
      upload(input.upper, regions.upper);
    }
    device_.upload(state_.radii, 0, regions.radii + group_.begin, 0, group_.size(), 1);
    device_.clear(state_.undefined, group_.size());
    state_.inputs = group_.size();
    state_.ball = {regions.norm, state_.radii, limited};
    state_.flat_lines = rule_ == Rule::kFlat;
    state_.has_diagonals = optimizes();
    launch(0, StartRegion<T>{input, state_.radii, limited, model_[0].row_error});
  }

  void propagate(int index) {
    const Node& node = graph_[index];
    const auto& constants = model_[index];
    const Layer<T>& operand = state_[node.operands[0]];
    const Layer<T>& result = state_[index];
    const Bias bias{constants.bias.get(), constants.bias_error.get()};
    const LinearError& error = constants.linear_error;
    switch (node.operation) {
      case Operation::kInput:  // See start_region.
        return;
      case Operation::kDense:
      case Operation::kConvolution: {
        const TermArrays terms{state_.operand_terms, operand.pitch};
        const TermArrays sums{state_.result_terms, result.pitch};
        launch(node.operands[0], SpreadOperand<T>{operand, terms, error});
        device_.multiply_terms(*constants.weights, group_.size(), terms, sums);
        return launch(index, FinishProduct<T>{result, sums, bias, error});
      }
      case Operation::kScale:
        return launch(index, ScaleNeurons<T>{operand, result, constants.scale.get(), bias, error});
      case Operation::kIndexMap:
        return launch(index, MapNeurons<T>{operand, result, constants.sources.get(), error});
      case Operation::kAdd:
        return launch(index, AddNeurons<T>{operand, state_[node.operands[1]], result, error});
      case Operation::kMaxPool:
        return launch(index,
                      RelaxMaxPool<T>{operand, result, node.stencil, rule_, constants.row_error});
      case Operation::kMultiply: {
        const Factors<T> factors = state_.factors(index);
        for (int side = 0; int from : node.operands) {
          launch(from, FindFactor<T>{state_[from], factors.sides[side++]});
        }
        return launch(index, RelaxProduct<T>{factors,
                                             {operand.centre, state_[node.operands[1]].centre},
                                             result,
                                             rule_ == Rule::kFlat,
                                             error,
                                             constants.row_error});
      }
      case Operation::kActivation:
        if (support_of(node.function) != Support::kAll) {
          launch(index, CheckSupport<T>{{node.function}, operand, state_.undefined});
        }
        return with_curve(node.function, [&]<class Curve>(Curve curve) {
          // Where no sign changes, plain intervals are exact, and `optimized` keeps them.
          const bool follow = follows_lines(index) && !optimizes();
          launch(index, RelaxActivation<T, Curve>{curve, operand, result, node.leak, rule_, follow,
                                                  constants.row_error});
          if (optimizes())
            launch(index, FindEnvelopes<T, Curve>{curve, operand, result, node.leak});
        });
    }
  }

  void bound_elements(int node) {
    const Layer<T>& layer = state_[node];
    const NodeFacts& facts = graph_.facts(node);
    const auto walk = [&](Tile<Device, T>& tile, const Window& window, auto& lines) {
      auto seed = tile.zeros(window);
      tile.launch(SeedElements<T>{seed});
      tile.substitute(node, std::move(seed), lines);
      tile.launch(RecordElements<T>{layer, window, tile.totals(), model_.row_underflow(),
                                    keeps_best(), facts.is_gate});
    };
    narrow_ends(node, {layer.lower, layer.upper}, [&](const std::vector<Window>& windows) {
      if constexpr (Device::kHostMemory) {
        if (query_.ranges != Ranges::kEveryNode && !facts.feeds_output) {
          const RowNeeds<T> needs(layer, facts, query_.effort.sketch, hidden_steps() > 0);
          if (facts.is_gate) bound_chosen(node, windows, 0, [&](int at) { return needs.sign(at); });
          if (needs.saves_rows()) {
            return bound_chosen(node, windows, hidden_steps(),
                                [&](int at) { return needs.rest(at); });
          }
        }
      }
      walk_windows(node, windows, facts.feeds_output, walk);
    });
  }

  // Bounds the ends that wanted(element) asks for.
  template <class Choose>
  void bound_chosen(int node, const std::vector<Window>& windows, int steps, const Choose& wanted) {
    const std::vector<Selection> selections =
        select(windows, graph_[node], Device::template tile_rows<T>(graph_[node]), wanted);
    tiles_(static_cast<int>(selections.size()), [&](int index, Tile<Device, T>& tile) {
      const Selection& selection = selections[index];
      tile.begin(state_, selection.size());
      BestWalks best(query_.page, tile, selection.size());
      take_steps(tile, steps, false, [&](auto& lines) {
        bound_selection(tile, node, selection, lines, keeps_best());
        best.consider(lines);
      });
      best.write(node, [&](int row) { return selection.rows[row].number(); });
      Team::credit(share_of(model_.row_products(node)) * selection.size() /
                   (2 * graph_[node].shape.size()));
    });
  }

  void bound_diagonals(int node) {
    const Factors<T> factors = state_.factors(node);
    for (int which : {0, 1}) {
      const auto walk = [&](Tile<Device, T>& tile, const Window& window, auto& lines) {
        auto left = tile.zeros(window), right = tile.zeros(window);
        tile.launch(
            SeedDiagonals<T>{factors, window, {left.buffer.get(), right.buffer.get()}, which});
        tile.substitute(node, std::move(left), std::move(right), lines);
        tile.launch(
            RecordDiagonals<T>{factors, window, which, tile.totals(), model_.row_underflow()});
      };
      narrow_ends(node, {factors.diagonals[which][0], factors.diagonals[which][1]},
                  [&](const auto& windows) { walk_windows(node, windows, false, walk); });
    }
  }

  // narrow(windows) improves the two `ends` of those windows' elements.
  template <class Narrow>
  void narrow_ends(int node, std::array<double*, 2> ends, const Narrow& narrow) {
    if (!query_.effort.sketch) return narrow(model_[node].tiles);
    const Layer<T>& layer = state_[node];
    const std::vector<Window> sample = sample_of(model_[node].tiles, layer.shape.size());
    const SketchedEnd first(device_, ends[0], layer.pitch, group_.size());
    const SketchedEnd second(device_, ends[1], layer.pitch, group_.size());
    narrow(sample);
    first.extend(sample, layer.shape);
    second.extend(sample, layer.shape);
  }

  // walk(tile, window, lines) bounds two rows for each element of a window.
  template <class Walk>
  void walk_windows(int node, const std::vector<Window>& windows, bool is_result,
                    const Walk& walk) {
    const double share = share_of(model_.row_products(node) / windows.size());
    const int steps = is_result ? query_.effort.margin_steps : hidden_steps();
    tiles_(static_cast<int>(windows.size()), [&](int index, Tile<Device, T>& tile) {
      const Window& window = windows[index];
      tile.begin(state_, 2 * window.size());
      BestWalks best(query_.page, tile, 2 * window.size());
      take_steps(tile, steps, is_result, [&](auto& lines) {
        walk(tile, window, lines);
        best.consider(lines);
      });
      best.write(node, [&](int row) {
        const int element = element_at(graph_[node].shape, window.place(row % window.size()));
        return 2 * element + (row < window.size());
      });
      Team::credit(share);
    });
  }

  // Products and bending curves start further from their best lines.
  int hidden_steps() const {
    return query_.effort.hidden_steps * (graph_.is_classic() ? 2 : 3) / 2;
  }

  template <class Walk>
  void take_steps(Tile<Device, T>& tile, int steps, bool is_result, const Walk& walk) {
    if (!optimizes() || steps == 0) {
      SharedLines lines(tile);
      return walk(lines);
    }
    OwnLines<Device, T> lines(tile);
    walk(lines);
    if (!lines.can_improve() || !(is_result || lines.is_loose(kLooseShare))) return;
    for (int step = 0; step < steps; ++step) {
      if (is_result) {
        lines.improve(lines.rate_of(step));
      } else {
        const double least = step + 1 < steps ? 0 : kWorthALastStep;
        if (skips_steps() && graph_.is_smooth() && !lines.has_gained(least)) return;
        lines.improve(step == 0 ? T(kFirstRate) : lines.rate_of(step + 2));
      }
      walk(lines);
    }
  }

  template <class Body>
  void for_margin_tiles(const Body& body) {
    const std::size_t count = std::size_t(2) * group_.size() * query_.margins;
    if (count == 0) return;
    const auto pairs = Device::template uninitialised<int>(count);
    device_.upload(pairs.get(), 0, query_.pairs + std::size_t(2) * group_.begin * query_.margins, 0,
                   count, 1);
    const int each = Device::template tile_rows<T>(graph_[graph_.output()]);
    tiles_(padded(query_.margins, each) / each, [&](int index, Tile<Device, T>& tile) {
      const Span span = Span{index * each, (index + 1) * each}.within({0, query_.margins});
      tile.begin(state_, span.size());
      body(tile, Margins{pairs.get(), query_.margins, span});
    });
  }

  void bound_margin_tile(Tile<Device, T>& tile, const Margins& margins, double* bounds,
                         BestWalks<Device, T>& best) {
    const int output = graph_.output();
    const Effort& effort = query_.effort;
    const auto shares = Device::template uninitialised<double>(tile.grid().columns());
    const auto walk = [&](auto& lines, bool keep_best) {
      auto seed = tile.zeros(Window::whole(graph_[output].shape));
      tile.launch(SeedMargins<T>{seed, margins});
      tile.substitute(output, std::move(seed), lines);
      tile.launch(RecordMargins<T>{state_[output], state_.undefined, margins, tile.totals(),
                                   model_.row_underflow(), keep_best, bounds, shares.get()});
      best.consider(lines);
    };
    if (!optimizes()) {
      SharedLines lines(tile);
      return walk(lines, false);
    }

    OwnLines<Device, T> lines(tile);
    const auto exchange_positions = [&](bool restore) {
      const std::size_t first = group_.begin * graph_.site_elements() * query_.margins;
      tile.resume_all();
      lines.exchange_positions(data_of<T>(*effort.positions) + first, margins, restore);
    };
    if (effort.resume) exchange_positions(true);
    walk(lines, false);
    for (int step = 0; step < effort.margin_steps && lines.can_improve(); ++step) {
      if (!tile.goes_on_if_any(FallsShort{shares.get(), effort.enough})) break;
      if (skips_steps() && !lines.has_gained(effort.settled)) break;
      lines.improve(lines.rate_of(effort.resume ? step + kResumedStep : step));
      walk(lines, true);
    }
    if (effort.positions) exchange_positions(false);
  }

  const Model<Device, T>& model_;
  const Graph& graph_;
  Device& device_;
  State<Device, T>& state_;
  const Query& query_;
  const Tiles<Device, T>& tiles_;
  Rule rule_;
  Span group_{0, 1};
  double products_ = 1;  // for one input
  double share_ = 0;     // A domain's pass reports no progress.
};

}  // namespace newise
