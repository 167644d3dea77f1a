// One step of branch and bound: bounds a domain, and gives the domains that must replace it.
#pragma once

#include <algorithm>
#include <numeric>

#include "branch/choice.h"
#include "branch/domain_pass.h"
#include "branch/margins.h"

namespace newise {

// With no domains and without `gave_up`, it says that there is no witness.
template <class T>
struct Outcome {
  std::vector<Domain<T>> domains{};
  Candidate candidate{};
  bool gave_up = false;  // on a part that is not proved and cannot be split
};

template <class Device, class T>
class Visit {
 public:
  // `query` holds one region, with all of its margins.
  Visit(const Model<Device, T>& model, Worker<Device, T>& worker, const Tiles<Device, T>& tiles,
        const Query& query, const Confines<T>& confines)
      : model_(model),
        graph_(model.graph()),
        worker_(worker),
        state_(*worker.state),
        tiles_(tiles),
        query_(query),
        confines_(confines) {}

  // An `optimized` pass over the whole region, and a domain for each clause that it leaves open.
  Outcome<T> open(int region, const int* clauses) {
    query_.effort = {.margin_steps = kRootMarginSteps};
    Pass pass(model_, worker_.device, state_, query_, tiles_);
    std::vector<double> bounds(query_.margins, -kInfinity<double>);
    const auto raise_bounds = [&] {
      std::vector<double> found(query_.margins);
      pass.bound_margins(found.data());
      for (int at = 0; at < query_.margins; ++at) {
        if (std::isfinite(found[at])) bounds[at] = larger(found[at], bounds[at]);
      }
    };
    pass.bound_nodes({0, 1}, 0);
    raise_bounds();
    auto known = std::make_shared<Knowledge<T>>(ranges_in<T>(graph_, state_));
    confines_.add_proved(graph_, *known);
    find_importance(graph_, state_, nullptr, *known);
    const bool splits_inputs = over_box() && few_vary(known->ranges[0], confines_);
    if (!splits_inputs && !open_clauses(clauses, bounds).empty()) {
      const Domain<T> whole{nullptr, known, {}};
      DomainPass again(model_, worker_, tiles_, query_, confines_, whole);
      // Only restrictions can leave nothing of a whole region.
      if (!again.bound_nodes(kRootHiddenSteps)) return {.gave_up = confines_.is_free()};
      raise_bounds();
      known = std::make_shared<Knowledge<T>>(again.knowledge());
      find_importance(graph_, state_, nullptr, *known);
    }
    const std::shared_ptr<const std::vector<Box>> ranges(known, &known->ranges);
    Outcome<T> outcome;
    for (const Span clause : open_clauses(clauses, bounds)) {
      const std::vector<int> pairs(query_.pairs + 2 * clause.begin, query_.pairs + 2 * clause.end);
      const auto goal =
          std::make_shared<Goal>(Goal{region, pairs, splits_inputs, ranges, clause.begin});
      outcome.domains.push_back(
          {goal, known, {}, kInfinity<double>, next_page(clauses[clause.begin])});
    }
    return outcome;
  }

  Outcome<T> refine(const Domain<T>& domain) {
    const Goal& goal = *domain.goal;
    DomainPass pass(model_, worker_, tiles_, query_, confines_, domain);
    // Where a full visit is dear, each half of a split gets a light one first. That leaves more
    // domains with no neuron to split, and a ball has no inputs to split then.
    const double cost = goal.splits_inputs || !over_box() ? 1 : cost_of_full_visit(*domain.known);
    const bool is_light = cost > kDear && domain.narrowing.narrows();
    if (!pass.bound_nodes(goal.splits_inputs ? 0 : hidden_steps(), is_light)) return {};
    Outcome<T> outcome;
    const int steps = is_light ? kLightSteps : kMarginSteps;
    std::vector<BoundedMargin<T>> margins =
        bound_margins(domain, steps, pass.constraints(), outcome.candidate);
    for (const BoundedMargin<T>& margin : margins) {
      if (!(margin.bound > 0)) continue;
      if (query_.page) query_.page->add(margin.choices);
      return {};
    }

    const auto known = std::make_shared<Knowledge<T>>(pass.knowledge());
    const BoundedMargin<T>& best = learn(margins, *known);
    // No split removes a tie, and nothing clearer is to be found here.
    outcome.gave_up = !is_light && outcome.candidate.lead >= 0 && known->deficit < kTie;
    if (outcome.gave_up) return outcome;
    const double priority =
        larger(outcome.candidate.lead + kDeficitPriority * known->deficit, -kHuge<double>);
    const double gain = domain.known->deficit - known->deficit;
    known->pacing = domain.known->pacing;
    is_light ? known->pacing.record_split(gain) : known->pacing.record_full(gain);
    // New cuts narrow the ranges, which gives new cuts. An input split is cheaper than that.
    const bool is_first = !std::isfinite(domain.known->deficit);
    const bool is_gaining = known->deficit < kWorthRepeating * domain.known->deficit &&
                            (is_first || !goal.splits_inputs);
    const bool may_repeat = is_light || is_gaining;
    const bool repeats = may_repeat && known->pacing.wants_full(known->deficit, cost);
    const Split split = repeats ? Split{} : choose_split(goal, *known, best, pass.blame());
    if (split.node < 0) {
      if (may_repeat) outcome.domains.push_back({domain.goal, known, {}, priority, next_page()});
      outcome.gave_up = !may_repeat;
      return outcome;
    }
    if (Page* page = query_.page) {
      page->split_node = split.node, page->split_element = split.element, page->split_at = split.at;
    }
    const Interval<double> halves[] = {{-kInfinity<double>, split.at},
                                       {split.at, kInfinity<double>}};
    for (const Interval<double> half : halves) {
      outcome.domains.push_back(
          {domain.goal, known, {split.node, split.element, half}, priority, next_page()});
    }
    return outcome;
  }

 private:
  // No proof depends on these numbers. A step tightens a row for the price of a walk each way,
  // which could have gone to another domain. Every domain inherits the root's ranges, so they are
  // worth more steps.
  static constexpr int kRootHiddenSteps = 4, kHiddenSteps = 2;
  // Margins are few beside hidden rows, and a proof ends on one, so they get more still.
  static constexpr int kRootMarginSteps = 10, kMarginSteps = 8, kLightSteps = 4;
  // A full visit that costs fewer light ones than this is made at once.
  static constexpr double kDear = 4;
  // That a domain keeps. Each can tighten a row, and costs a search for its multiple.
  static constexpr int kMostCuts = 4;
  // A visit that leaves less than this share of the deficit is repeated, which costs one domain
  // where a split costs two. Nearer to 1, visits are spent on ever smaller gains.
  static constexpr double kWorthRepeating = 0.95;
  // A domain's greatest lead is between the best one found and the deficit, so both rank it. More
  // weight on the deficit favours loose bounds over points that nearly succeed.
  static constexpr double kDeficitPriority = 0.3;
  // A smaller deficit, beside a point that seems to be a witness, is taken for rounding. Raising it
  // gives up on domains that could be decided; lowering it splits true ties for longer.
  static constexpr double kTie = 1e-5;

  bool over_box() const { return query_.regions.norm == Norm::kInfinity; }

  Page* next_page(int clause = -1) const {
    return query_.page ? query_.page->add_child(clause) : nullptr;
  }

  Split choose_split(const Goal& goal, const Knowledge<T>& known, const BoundedMargin<T>& best,
                     const std::vector<double>& blame) const {
    const Box& box = known.ranges[0];
    if (!std::isfinite(known.deficit)) {
      const bool is_near_pole = goal.splits_inputs && *state_.undefined;
      return is_near_pole ? choose_near_pole(box, (*goal.root_ranges)[0]) : Split{};
    }
    const Split input = over_box() ? choose_input(box, blame, best.cut, confines_) : Split{};
    if (goal.splits_inputs || closes_gaps(box, input, best.cut, best.loss, confines_)) return input;
    const Split neuron = choose_neuron(graph_, goal, known, best.traces, best.loss);
    return neuron.node >= 0 ? neuron : input;
  }

  // Where there are corners, a split of a box gains more than these steps do.
  int hidden_steps() const {
    return over_box() && graph_.is_classic() && !graph_.is_smooth() ? 0 : kHiddenSteps;
  }

  // In light visits, by their multiplications. Each step is a walk each way.
  double cost_of_full_visit(const Knowledge<T>& known) const {
    double hidden = 0;
    for (int node = 1; node < graph_.size(); ++node) {
      const std::vector<float>& importance = known.importance[node];
      const auto count = std::ranges::count_if(importance, [](float each) { return each > 0; });
      hidden += model_.row_products(node) * count / graph_[node].shape.size();
    }
    constexpr int kCopies = 8;  // of a margin's row
    const double light = graph_.products() * kCopies * (2 * kLightSteps + 5);
    return 1 + hidden * (2 * hidden_steps() + 1) / (light + 1);
  }

  static bool any_proved(const std::vector<BoundedMargin<T>>& margins) {
    return std::ranges::any_of(margins, [](const auto& margin) { return margin.bound > 0; });
  }

  // The margins of each clause that has none proved.
  std::vector<Span> open_clauses(const int* clauses, const std::vector<double>& bounds) const {
    std::vector<Span> open;
    for (int first = 0, last = 0; first < query_.margins; first = last) {
      bool proved = false;
      for (; last < query_.margins && clauses[last] == clauses[first]; ++last) {
        proved |= bounds[last] > 0;
      }
      if (!proved && clauses[first] >= 0) open.push_back({first, last});
    }
    return open;
  }

  std::vector<BoundedMargin<T>> bound_margins(const Domain<T>& domain, int steps,
                                              std::span<const LocalCut<T>> constraints,
                                              Candidate& candidate) {
    const Goal& goal = *domain.goal;
    std::vector<BoundedMargin<T>> found(goal.margins());
    candidate.consider(
        goal, confines_, [&](int at) { return state_[0].centre[at]; },
        [&](int at) { return state_[graph_.output()].centre[at]; });
    const int each = Device::template tile_rows<T>(graph_[graph_.output()]);
    for (int first = 0; first < goal.margins(); first += each) {
      const Span span = Span{first, first + each}.within({0, goal.margins()});
      worker_.tile.begin(state_, span.size());
      MarginTile tile(worker_.tile, goal, span, constraints, query_.page);
      tile.bound(steps, domain.known->traces, found);
      if (any_proved(found)) break;
      tile.try_worst_inputs(candidate, confines_);
      keep_best(found);
    }
    return found;
  }

  // Nearest to a proof first. The others forget their rows, however long the clause is.
  static std::vector<int> keep_best(std::vector<BoundedMargin<T>>& margins) {
    std::vector<int> ranked(margins.size());
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::stable_sort(ranked, {}, [&](int at) {
      return smaller(-margins[at].bound / (margins[at].loss + kTiny<double>), kInfinity<double>);
    });
    for (; ranked.size() > kMostCuts; ranked.pop_back()) margins[ranked.back()] = {};
    return ranked;
  }

  // Keeps what the margins showed, and gives the one that is nearest to a proof.
  const BoundedMargin<T>& learn(std::vector<BoundedMargin<T>>& margins, Knowledge<T>& known) const {
    const std::vector<int> ranked = keep_best(margins);
    known.traces.resize(margins.size());
    for (int at : ranked) {
      margins[at].traces.resize(graph_.site_elements());
      known.traces[at] = margins[at].traces;
      if (margins[at].cut.coefficients.empty()) continue;
      known.cuts.push_back(margins[at].cut);
      if (query_.page) query_.page->add(margins[at].choices);
    }
    const BoundedMargin<T>& best = margins[ranked[0]];
    known.deficit = -best.bound;
    find_importance(graph_, state_, &best.traces, known);
    return best;
  }

  const Model<Device, T>& model_;
  const Graph& graph_;
  Worker<Device, T>& worker_;
  State<Device, T>& state_;
  const Tiles<Device, T>& tiles_;
  Query query_;
  const Confines<T>& confines_;
};

}  // namespace newise
