#include "graph/graph.h"

#include <algorithm>
#include <functional>
#include <stdexcept>

namespace newise {
namespace {

void describe_index_map(const Node& node, Shape from, NodeFacts& facts) {
  std::vector<int> readers(from.size());
  facts.reshapes = node.shape.size() == from.size();
  for (int element = 0; element < node.shape.size(); ++element) {
    const int source = node.source[element];
    facts.reshapes &= source == element;
    facts.origins.push_back(source < 0 ? Place{-1, 0, 0} : Window::whole(from).place(source));
    if (source >= 0) facts.fan_out = std::max(facts.fan_out, ++readers[source]);
  }
  facts.only_copies = facts.fan_out == 1;
}

// Rounding would lose a range's end at zero, which a square root needs.
bool is_never_negative(const Node& node, bool operands_are) {
  switch (node.operation) {
    case Operation::kInput:
      return false;
    case Operation::kActivation:
      return (node.function == Function::kRelu && node.leak <= 0) ||
             node.function == Function::kSquare || node.function == Function::kRoot ||
             node.function == Function::kExp || node.function == Function::kSigmoid ||
             node.function == Function::kSoftplus;
    case Operation::kDense:
    case Operation::kConvolution:
    case Operation::kScale:
    case Operation::kIndexMap:
    case Operation::kAdd:
    case Operation::kMaxPool:
    case Operation::kMultiply:
      break;
  }
  return operands_are && std::ranges::equal(node.bias, node.bias_error, std::greater_equal()) &&
         std::ranges::all_of(node.weight, [](double weight) { return weight >= 0; });
}

int pieces(int size, int piece) { return (size + piece - 1) / piece; }

}  // namespace

Graph::Graph(std::vector<Node> nodes) : nodes_(std::move(nodes)), facts_(nodes_.size()) {
  if (nodes_.empty()) throw std::invalid_argument("a network needs an input");
  for (int node = 0; node < size(); ++node) validate(nodes_, node);
  find_ranges_needed();
  for (int node = 0; node < size(); ++node) {
    find_forward_facts(node);
    const int elements = nodes_[node].shape.size();
    largest_node_ = std::max(largest_node_, elements);
    neurons_ += elements;
    if (node > 0 && !nodes_[node].is_linear()) find_sites(node);
    const NodeFacts& facts = facts_[node];
    if (facts.feeds_relaxation && !facts.first_product && !facts.monotone) {
      hidden_products_ += 2.0 * elements * products_;
    }
    products_ += 1.0 * elements * facts_[node].fan_in;
  }
  std::vector<int> finished(size());
  for (int node = 0, waiting = 0; node < size(); ++node) {
    widest_cut_ = std::max(widest_cut_, ++waiting);
    ++finished[std::max(node, facts_[node].last_reader)];
    waiting -= finished[node];
  }
}

// Scaling and rearranging keep ranges exact, so the need for a range passes through them.
void Graph::find_ranges_needed() {
  facts_[output()].feeds_output = true;
  for (int index = output(); index > 0; --index) {
    const Node& node = nodes_[index];
    const bool passes = node.traits().keeps_ranges;
    for (int operand : node.operands) {
      NodeFacts& facts = facts_[operand];
      facts.is_gate = facts.last_reader == 0 && node.is_curve() &&
                      node.function == Function::kRelu && node.leak == 0;
      facts.range_passes_on = facts_[index].feeds_relaxation || facts_[index].feeds_output;
      facts.last_reader = std::max(facts.last_reader, index);
      facts.feeds_relaxation |= !node.is_linear() || (passes && facts_[index].feeds_relaxation);
      facts.feeds_output |= passes && facts_[index].feeds_output;
    }
  }
}

void Graph::find_sites(int index) {
  const Node& node = nodes_[index];
  int& kept = facts_[index].kept_size = node.shape.size();
  for (int side = 0; side < node.traits().operands && (node.is_curve() || node.has_planes());
       ++side) {
    sites_.push_back({index, side, node.operands[side], site_elements_});
    site_elements_ += operand_shape(index, side).size();
    kept = std::max(kept, operand_shape(index, side).size());
  }
  kept_elements_ += std::size_t(kept) * node.traits().operands;
  is_classic_ &= !node.has_planes() && shape_of(node.function) != CurveShape::kBending;
  is_smooth_ &= is_classic_ && node.is_curve() && node.function != Function::kRelu;
}

void Graph::find_forward_facts(int index) {
  const Node& node = nodes_[index];
  NodeFacts& facts = facts_[index];
  facts.monotone =
      std::ranges::all_of(node.operands, [&](int operand) { return facts_[operand].monotone; }) &&
      std::ranges::all_of(node.weight, [](double weight) { return weight >= 0; });
  facts.never_negative = is_never_negative(
      node, std::ranges::all_of(node.operands, [&](int at) { return facts_[at].never_negative; }));

  switch (node.operation) {
    case Operation::kInput:
    case Operation::kScale:
      break;
    case Operation::kDense:
      facts.fan_in = operand_shape(index).size();
      facts.fan_out = node.shape.size();
      break;
    case Operation::kConvolution:
      facts.fan_in = operand_shape(index).channels / node.groups * node.stencil.taps();
      facts.fan_out = node.shape.channels / node.groups * node.stencil.taps();
      break;
    case Operation::kIndexMap:
      describe_index_map(node, operand_shape(index), facts);
      break;
    case Operation::kAdd:
      facts.fan_in = 2;
      break;
    case Operation::kMaxPool:
      facts.fan_in = facts.fan_out = node.stencil.taps();
      facts.monotone = false;
      break;
    case Operation::kMultiply:
      facts.fan_in = 2 * pairing(index).terms();
      facts.fan_out = node.summed ? std::max(node.shape.height, node.shape.width) : 1;
      facts.monotone = false;
      // A factor that many terms share is at an end in a worst case, and there planes are exact.
      facts.has_diagonals = !node.summed && std::ranges::none_of(node.operands, [&](int operand) {
        return nodes_[origin_of(operand)].traits().keeps_ranges;
      });
      break;
    case Operation::kActivation:
      // A monotone node's interval follows its lines, which is looser than its own range.
      facts.monotone &=
          is_increasing(node.function, node.leak) && !facts.feeds_relaxation && !facts.feeds_output;
      break;
  }

  facts.first_product = node.has_product() && origin_of(node.operands[0]) == 0;
}

int Graph::origin_of(int node) const {
  while (nodes_[node].traits().keeps_ranges && facts_[node].fan_out == 1) {
    node = nodes_[node].operands[0];
  }
  return node;
}

Window Graph::field(int index, const Window& window, int side) const {
  const Node& node = nodes_[index];
  const Shape from = operand_shape(index);
  const auto slid = [&](Span channels) {
    return Window{channels, node.stencil.y.field(window.ys, from.height),
                  node.stencil.x.field(window.xs, from.width)};
  };
  switch (node.operation) {
    case Operation::kDense:
      return Window::whole(from);
    case Operation::kConvolution: {
      const int filters = node.shape.channels / node.groups, channels = from.channels / node.groups;
      return slid({window.channels.begin / filters * channels,
                   pieces(window.channels.end, filters) * channels});
    }
    case Operation::kMaxPool:
      return slid(window.channels);
    case Operation::kMultiply:
      return pairing(index).field(side, window);
    case Operation::kIndexMap: {
      if (facts_[index].reshapes && window.size() == from.size()) return Window::whole(from);
      Window sources;
      window.for_each(node.shape, [&](int, int element, Place) {
        const Place origin = facts_[index].origins[element];
        if (origin.channel >= 0) sources = sources.joined(Window::around(origin));
      });
      return sources;
    }
    case Operation::kInput:
    case Operation::kScale:
    case Operation::kAdd:
    case Operation::kActivation:
      return window;
  }
  no_such_case();
}

double Graph::walk_products(int start, const Window& window) const {
  std::vector<Window> windows(start + 1);
  windows[start] = window;
  double products = 0;
  for (int node = start; node > 0; --node) {
    if (windows[node].size() == 0) continue;
    products += step_products(node, windows[node].size());
    for (int side = 0; int operand : nodes_[node].operands) {
      const Window read = field(node, windows[node], side++);
      if (read.size() > 0) windows[operand] = windows[operand].joined(read);
    }
  }
  return products;
}

std::vector<Window> Graph::tiles(int index, int limit) const {
  // The work of a tile is about the area of its field, taken here as two 3 x 3 kernels deep.
  const int halo = nodes_[index].is_dense() ? 1 << 20 : 4;
  const Shape shape = nodes_[index].shape;
  Shape best;
  double least = 1e300;
  for (int height = 1; height <= std::min(shape.height, limit); ++height) {
    for (int width = std::min(shape.width, limit / height); width > 0; --width) {
      const int channels = std::min(shape.channels, limit / (height * width));
      const double work = 1.0 * pieces(shape.channels, channels) * pieces(shape.height, height) *
                          pieces(shape.width, width) * (height + halo) * (width + halo);
      // Among nearly equal choices the first, and so the fullest, tile wins.
      if (work < 0.999 * least) least = work, best = {channels, height, width};
    }
  }
  std::vector<Window> tiles;
  const Window all = Window::whole(shape);
  for (int y = 0; y < shape.height; y += best.height) {
    for (int x = 0; x < shape.width; x += best.width) {
      for (int channel = 0; channel < shape.channels; channel += best.channels) {
        tiles.push_back({all.channels.within({channel, channel + best.channels}),
                         all.ys.within({y, y + best.height}), all.xs.within({x, x + best.width})});
      }
    }
  }
  return tiles;
}

Window contiguous(Shape shape, Window window) {
  if (window.channels.size() > 1) window.ys = {0, shape.height};
  if (window.ys.size() > 1) window.xs = {0, shape.width};
  return window;
}

}  // namespace newise
