// Runs the radius searches of a group of inputs, which go through each pass together.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "search/secant.h"
#include "walk/pass.h"

namespace newise {

template <class Device, class T>
class GroupSearch {
 public:
  // `query` is about the group alone, which is this share of the whole call.
  GroupSearch(const Model<Device, T>& model, Worker<Device, T>& worker,
              const Tiles<Device, T>& tiles, const Query& query, double share)
      : model_(model),
        worker_(worker),
        tiles_(tiles),
        query_(query),
        share_(share),
        radii_(query.regions.count),
        margins_(radii_.size() * query.margins) {
    query_.regions.radii = radii_.data();
    const std::size_t positions = model.graph().site_elements() * query.margins;
    if (traits_of(query.method).optimizes && 0 < positions && positions <= kMostKeptPositions) {
      positions_ = Device::template zeros<T>(positions * radii_.size());
      query_.effort.positions = std::span(positions_.get(), positions * radii_.size());
    }
  }

  // With `Effort::sketch`, sketches tell each search where to start.
  void run(std::span<RadiusSearch* const> searches) {
    if (query_.effort.sketch) {
      std::vector<RadiusSearch> guides;
      std::vector<RadiusSearch*> each;
      for (const RadiusSearch* search : searches) guides.push_back(search->guide());
      for (RadiusSearch& guide : guides) each.push_back(&guide);
      finish(each);
      for (std::size_t at = 0; at < guides.size(); ++at) searches[at]->follow(guides[at]);
    }
    query_.effort.sketch = false;
    finish(searches);
    Team::credit(share_);
  }

 private:
  static constexpr std::size_t kMostKeptPositions = 1 << 20;  // for one input
  static constexpr double kSettled = 4e-4, kSettledSketch = 4e-3;

  void finish(std::span<RadiusSearch* const> searches) {
    while (!std::ranges::all_of(searches, &RadiusSearch::done)) {
      Team::checkpoint();  // A short pass does not read the clock.
      std::ranges::transform(searches, radii_.begin(), &RadiusSearch::radius);
      const bool is_delicate = std::ranges::any_of(searches, &RadiusSearch::is_delicate);
      query_.effort.settled = query_.effort.sketch ? kSettledSketch : is_delicate ? 0 : kSettled;
      // The number of passes is unknown, so each counts for half of what is left.
      const double share = query_.effort.sketch ? 0 : share_ /= 2;
      Pass pass(model_, worker_.device, *worker_.state, query_, tiles_);
      pass.bound_nodes({0, query_.regions.count}, share);
      pass.bound_margins(margins_.data());
      const Layer<T>& output = (*worker_.state)[model_.graph().output()];
      const std::vector<double> outputs = worker_.fetch(output, output.centre);
      for (std::size_t at = 0; at < searches.size(); ++at) {
        if (!searches[at]->done) record(*searches[at], at, &outputs[at * output.shape.size()]);
      }
      query_.effort.resume = positions_ != nullptr;
    }
  }

  void record(RadiusSearch& search, std::size_t input, const double* outputs) const {
    bool passed = true;
    double loss = -kInfinity<double>;
    for (std::size_t at = input * query_.margins; at < (input + 1) * query_.margins; ++at) {
      passed &= margins_[at] > 0 && std::isfinite(margins_[at]);
      const double lead = outputs[query_.pairs[2 * at]] - outputs[query_.pairs[2 * at + 1]];
      if (!std::isnan(loss)) loss = larger(loss, 1 - margins_[at] / lead);
    }
    search.record(passed, loss);
  }

  const Model<Device, T>& model_;
  Worker<Device, T>& worker_;
  const Tiles<Device, T>& tiles_;
  Query query_;
  double share_;
  std::vector<double> radii_, margins_;
  typename Device::template Array<T> positions_;
};

}  // namespace newise
