// The memory of one pass over a group of inputs: a Layer for each node.
#pragma once

#include <vector>

#include "kernels/ball.h"
#include "kernels/relax_products.h"
#include "walk/model.h"

namespace newise {

template <class Device, class T>
class State {
 public:
  template <class U>
  using Array = typename Device::template Array<U>;

  // Room for `capacity` inputs.
  State(const Graph& graph, int capacity) : capacity_(capacity), factors_(graph.size()) {
    for (int index = 0; index < graph.size(); ++index) {
      const Node& node = graph[index];
      Layer<T> layer{};
      layer.shape = node.shape;
      layer.pitch = padded(node.shape.size());
      layer.known = {node.least, node.most};
      if (graph.facts(index).never_negative) layer.known.lower = std::max(node.least, 0.0);
      for (double** array : {&layer.centre, &layer.lower, &layer.upper}) {
        *array = allocate(doubles_, layer.pitch);
      }
      switch (node.traits().form) {
        case Form::kRegion:
          allocate_lines(layer);
          break;
        case Form::kLinear:
          layer.slack = allocate(scalars_, layer.pitch);
          break;
        case Form::kCurve:
          allocate_lines(layer);
          allocate_envelopes(layer.envelopes, layer.pitch);
          layer.envelopes.fan_pitch = std::size_t(layer.pitch) * capacity;
          if (fan_size(node)) layer.envelopes.fan = allocate(scalars_, fan_size(node));
          break;
        case Form::kPool:
          allocate_lines(layer);
          layer.floor.source = allocate(indices_, layer.pitch);
          layer.ceiling.source = allocate(indices_, layer.pitch);
          break;
        case Form::kPlanes:
          allocate_lines(layer);
          allocate_factors(factors_[index], graph.pairing(index));
          for (int end = 0; end < 4 && graph.facts(index).has_diagonals; ++end) {
            factors_[index].diagonals[end / 2][end % 2] = allocate(doubles_, layer.pitch);
          }
          break;
      }
      layers_.push_back(layer);
    }
    for (Terms<double*>* terms : {&operand_terms, &result_terms}) {
      for (double** array : {&terms->centre, &terms->middle, &terms->radius, &terms->slack}) {
        *array = allocate(doubles_, padded(graph.largest_node()));
      }
    }
    radii = allocate(doubles_, 1);
    undefined = allocate(indices_, 1);
  }

  static std::size_t bytes_per_input(const Graph& graph) {
    const std::size_t elements = graph.neurons() + std::size_t(kPadding) * graph.size();
    std::size_t extra = 0;
    for (const Site& site : graph.sites()) {
      const Node& node = graph[site.node];
      extra += node.has_planes() ? 7 * padded(graph[site.operand].shape.size()) : fan_size(node);
    }
    return extra * sizeof(T) + elements * (4 * sizeof(double) + 14 * sizeof(T)) +
           std::size_t(padded(graph.largest_node())) * 8 * sizeof(double);
  }

  int capacity() const { return capacity_; }
  const Layer<T>& operator[](int node) const { return layers_[node]; }
  Factors<T> factors(int node) const {
    const Factors<T>& all = factors_[node];
    return has_diagonals ? all : Factors<T>{all.pairing, {all.sides[0], all.sides[1]}, {}};
  }

  Terms<double*> operand_terms{}, result_terms{};
  double* radii = nullptr;
  int* undefined = nullptr;  // for each input: whether a range may leave a support or a limit

  // What the current pass is about.
  int inputs = 0;
  Ball ball{};
  bool flat_lines = false, has_diagonals = false;

 private:
  static std::size_t fan_size(const Node& node) {
    const bool bends = node.is_curve() && shape_of(node.function) == CurveShape::kBending;
    return bends ? std::size_t(4 * kFan) * padded(node.shape.size()) : 0;
  }

  template <class U>
  U* allocate(std::vector<Array<U>>& owner, std::size_t each) {
    owner.push_back(Device::template zeros<U>(each * capacity_));
    return owner.back().get();
  }

  void allocate_lines(Layer<T>& layer) {
    for (LineArrays<T>* line : {&layer.floor, &layer.ceiling}) {
      line->slope = allocate(scalars_, layer.pitch);
      line->intercept = allocate(scalars_, layer.pitch);
    }
  }

  void allocate_factors(Factors<T>& factors, Pairing pairing) {
    factors.pairing = pairing;
    for (int side = 0; Factor<T>& factor : factors.sides) {
      factor.pitch = padded(pairing.shapes[side++].size());
      for (T** array : {&factor.shift, &factor.radius, &factor.middle}) {
        *array = allocate(scalars_, factor.pitch);
      }
    }
  }

  void allocate_envelopes(Envelopes<T>& e, std::size_t pitch) {
    for (T** array : {&e.lower, &e.upper, &e.at_lower, &e.at_upper, &e.from, &e.to, &e.reach,
                      &e.chord, &e.over_start, &e.under_start}) {
      *array = allocate(scalars_, pitch);
    }
  }

  int capacity_;
  std::vector<Layer<T>> layers_;
  std::vector<Factors<T>> factors_;
  std::vector<Array<double>> doubles_;
  std::vector<Array<T>> scalars_;
  std::vector<Array<int>> indices_;
};

}  // namespace newise
