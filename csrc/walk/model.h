// A graph's constants on a device, with the error bounds that follow from its sizes.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/graph.h"
#include "kernels/linear_neurons.h"

namespace newise {

template <class Device, class T>
class Model {
 public:
  template <class U>
  using Array = typename Device::template Array<U>;
  using Weights = typename Device::template Weights<T>;

  struct Constants {
    std::shared_ptr<const Weights> weights;
    Array<double> scale, bias, bias_error;
    Array<T> row_scale;
    Array<int> sources;
    Array<Place> origins;
    std::vector<Window> tiles;
    LinearError linear_error{};
    RowError row_error{};
  };

  explicit Model(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {
    // A term passes through one run, the runs of its kernel, the kernels of the walk, of which
    // there are at most four for a node and eight for a product, and the parts of a total. Twice
    // that bound also covers the error's own error.
    double depth = kSumRun + graph_->largest_node() / kSumRun + 16;
    depth += (Device::kMostParts - 1) * kRoundoff<double> / kRoundoff<T>;  // They add in float64.
    for (int node = 0; node < graph_->size(); ++node) depth += (*graph_)[node].has_planes() ? 8 : 4;
    sum_error_ = 2 * accumulated_error<T>(depth);
    const double operations = 2 * graph_->products() + 64.0 * graph_->neurons();
    row_underflow_ = 2 * operations * kTiny<T> * kLargestOffset<T>;
    for (int node = 0; node < graph_->size(); ++node) constants_.push_back(prepare(node));
  }

  const Graph& graph() const { return *graph_; }
  const Constants& operator[](int node) const { return constants_[node]; }
  double sum_error() const { return sum_error_; }
  // What underflow can cost one row, in all.
  double row_underflow() const { return row_underflow_; }

  // About how many multiplications it takes to walk both rows of each of a node's elements back.
  // Finding out walks the graph from every node, so that waits until it is asked for.
  double row_products(int node) const {
    std::call_once(estimated_, [this] {
      std::vector<double> products(graph_->size());
      for (int at = 0; at < graph_->size(); ++at) {
        const std::vector<Window>& tiles = constants_[at].tiles;
        if (tiles.empty()) continue;
        const Window& typical = tiles[tiles.size() * 3 / 5];  // The middle one may begin a line.
        products[at] = 2.0 * (*graph_)[at].shape.size() * graph_->walk_products(at, typical);
      }
      row_products_ = std::move(products);
    });
    return row_products_[node];
  }

  // The graph's own weights and the device's copies of them.
  std::size_t bytes() const { return graph_->neurons() * 6 * sizeof(double) + weight_bytes_; }

 private:
  template <class U, class Values>
  static Array<U> upload(const Values& values) {
    std::vector<U> whole(values.begin(), values.end());
    whole.resize(padded(static_cast<int>(values.size())));
    return Device::array_of(whole);
  }

  // The steps of a sequence share their dense layers.
  std::shared_ptr<const Weights> weights_of(int index) {
    const Node& node = (*graph_)[index];
    const int first = first_user_.try_emplace(node.weight.data(), index).first->second;
    if (first < index && node.is_dense() && (*graph_)[first].is_dense() &&
        (*graph_)[first].shape == node.shape &&
        graph_->operand_shape(first) == graph_->operand_shape(index)) {
      return constants_[first].weights;
    }
    auto weights = std::make_shared<Weights>(node, graph_->operand_shape(index));
    weight_bytes_ += node.weight.size_bytes() + weights->bytes();
    return weights;
  }

  Constants prepare(int index) {
    const Node& node = (*graph_)[index];
    const NodeFacts& facts = graph_->facts(index);
    Constants constants;
    if (node.has_product()) {
      constants.weights = weights_of(index);
    } else {
      weight_bytes_ += node.weight.size_bytes();
      constants.scale = upload<double>(node.weight);
      constants.row_scale = upload<T>(node.weight);
    }
    constants.bias = upload<double>(node.bias);
    constants.bias_error = upload<double>(node.bias_error);
    constants.sources = upload<int>(node.source);
    constants.origins = upload<Place>(facts.origins);
    if (node.traits().sums_terms) {
      constants.tiles = graph_->tiles(index, Device::template tile_rows<T>(node) / 2);
    }
    // A weight is rounded to T, multiplied, and then added at most fan_out - 1 times.
    const double row_product = accumulated_error<T>(facts.fan_out + 1);
    constants.row_error = {.sum = sum_error_, .product = row_product};
    constants.linear_error = {
        .forward = accumulated_error<double>(facts.fan_in + 16) + node.weight_error,
        .backward = row_product + node.weight_error,
        .underflow = 8 * (facts.fan_in + 2.0) * kTiny<double>,
        .weight_underflow = 2.0 * facts.fan_in * kTiny<T> * kLargestOffset<T>,
        .row_sum = sum_error_};
    return constants;
  }

  std::shared_ptr<const Graph> graph_;
  double sum_error_ = 0, row_underflow_ = 0;
  std::vector<Constants> constants_;
  std::map<const double*, int> first_user_;
  std::size_t weight_bytes_ = 0;
  mutable std::once_flag estimated_;
  mutable std::vector<double> row_products_;
};

}  // namespace newise
