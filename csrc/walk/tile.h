// The graph walk, for a tile of rows: back to the input with coefficients, and forward from it with
// offsets.
//
// A visitor says what happens at the nodes that are not linear. Going back it has
//   activation(node, block), pool(node, block, operand's block),
//   product(node, block, operands' blocks) and input(block),
// and going forward,
//   activation_values(node, block), pool_values(node, operand's block, block) and
//   product_values(node, operands' blocks, block).
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "kernels/stopping.h"
#include "kernels/values.h"
#include "walk/blocks.h"
#include "walk/state.h"

namespace newise {

template <class T>
using Sides = std::array<Block<T>, 2>;

template <class Device, class T>
class Tile {
 public:
  using Held = typename BlockPool<Device, T>::Held;

  Tile(const Model<Device, T>& model, Device& device)
      : model_(model),
        graph_(model.graph()),
        device_(device),
        blocks_(graph_.size()),
        windows_(graph_.size()),
        fields_(graph_.size()),
        kept_(2 * graph_.size()) {}

  // A walk holds a block for each waiting node and a few in passing.
  static std::size_t bytes_per_row(const Graph& graph, bool keeps) {
    const std::size_t blocks = (graph.widest_cut() + 6) * std::size_t(graph.largest_node());
    const std::size_t kept = keeps ? kKeptArrays * graph.kept_elements() : 0;
    return (blocks + kept + Device::spare_slots(graph)) * sizeof(T);
  }

  // Starts on `rows` rows for each of the state's inputs.
  void begin(const State<Device, T>& state, int rows) {
    state_ = &state;
    grid_ = {state.inputs, Device::template padded_rows<T>(rows)};
    for (Held& block : blocks_) block = {};
    if constexpr (!Device::kHostMemory) {  // The last tile's arrays may still be in use.
      grid_.parts = device_.parts_for(grid_.columns());
      totals_ = {};
      for (auto& arrays : kept_) arrays = {};
      std::ranges::fill(windows_, Window{});
    }
    pool_.reserve(grid_.columns(), graph_.largest_node());
    totals_.reserve(grid_.columns() * (grid_.parts + 1));
  }

  const Model<Device, T>& model() const { return model_; }
  const State<Device, T>& state() const { return *state_; }
  Device& device() const { return device_; }
  Grid grid() const { return grid_; }
  T* totals() const { return totals_.get(); }
  // One more number for each row, for a visitor.
  T* noted() const { return totals() + grid_.columns() * grid_.parts; }
  // Where the last walk back met this node; empty if it did not.
  const Window& window(int node) const { return windows_[node]; }
  Window window(const Site& site) const {
    return windows_[site.node].size() ? graph_.field(site.node, windows_[site.node], site.side)
                                      : Window{};
  }

  // An array that a visitor keeps from walk to walk, laid out like a block of the node or the site.
  T* kept(int node, int which, int side = 0) {
    Scratch<Device, T>& array = kept_[2 * node + side][which];
    const bool fits = !Device::kHostMemory && !graph_[node].has_planes() && windows_[node].size();
    array.reserve(grid_.columns() * (fits ? windows_[node].size() : graph_.facts(node).kept_size));
    return array.get();
  }

  Held take(const Window& window) { return pool_.take(window); }

  Held zeros(const Window& window) {
    Held block = take(window);
    device_.clear(block.buffer.get(), grid_.columns() * window.size());
    return block;
  }

  // The same numbers over a window that covers the block's.
  Held widened(const Window& window, Held& block) {
    if (window == block.window) return std::move(block);
    Held wider = zeros(window);
    launch(CopyRows<T>{block.window, block, wider});
    return wider;
  }

  // Several kernels must have one window, and use no other slot's results.
  template <class... Kernels>
  void launch(const Kernels&... kernels) {
    device_.template for_rows<T>(grid_, kernels...);
  }

  // Whether to go on, because some row passes the test. The host cannot wait for a GPU to say. It
  // always goes on, and later kernels skip the inputs that have no such row, until `resume_all`.
  template <class Test>
  bool goes_on_if_any(const Test& test) {
    if constexpr (Device::kHostMemory) {
      int vote = 0;
      launch(Vote<Test>{test, &vote});
      return vote;
    } else {
      int* votes = Device::template zeros<int>(grid_.inputs).get();  // A tile's arrays outlive it.
      launch(Vote<Test>{test, votes});
      grid_.active = votes;
      return true;
    }
  }

  void resume_all() { grid_.active = nullptr; }

  // Bounds the rows whose coefficients at `start` are `seed`, into `totals`.
  template <class Visitor>
  void substitute(int start, Held seed, Visitor& visitor) {
    device_.clear(totals(), grid_.columns() * grid_.parts);
    blocks_[start] = std::move(seed);
    walk_back(start, visitor);
  }

  // The same for rows that start at both operands of a node.
  template <class Visitor>
  void substitute(int reader, Held left, Held right, Visitor& visitor) {
    device_.clear(totals(), grid_.columns() * grid_.parts);
    deliver(graph_[reader].operands[0], std::move(left));
    deliver(graph_[reader].operands[1], std::move(right));
    walk_back(reader, visitor);
  }

  // Carries offsets at the input through the windows of the last walk back, as far as `last`.
  template <class Visitor>
  Held push_forward(Held input, int last, Visitor& visitor) {
    return push_forward(std::move(input), last, visitor, [](int, Block<T>) {});
  }

  // Calls observe(node, its block) before any other node reads that.
  template <class Visitor, class Observe>
  Held push_forward(Held input, int last, Visitor& visitor, Observe observe) {
    blocks_[0] = std::move(input);
    for (int node = 1; node <= last; ++node) {
      if (windows_[node].size() > 0) {
        pace(node);
        blocks_[node] = carry_forward(node, visitor);
        observe(node, blocks_[node]);
      }
      for (int operand : graph_[node].operands) {
        if (graph_.facts(operand).last_reader == node) blocks_[operand] = {};
      }
    }
    Held result = std::move(blocks_[last]);
    for (Held& block : blocks_) block = {};
    return result;
  }

  // Makes `push_forward` cover every element.
  void open_all_windows() {
    for (int node = 0; node < graph_.size(); ++node)
      windows_[node] = Window::whole(graph_[node].shape);
  }

 private:
  static constexpr int kKeptArrays = 3;
  static constexpr int kMostKeptArrays = 2 * kKeptArrays;  // Branch and bound keeps more.

  // One tile of a large network takes seconds, so a call can end at any node of a walk.
  void pace(int node) {
    device_.pace(grid_.columns() * graph_.step_products(node, windows_[node].size()));
  }

  template <class Visitor>
  void walk_back(int start, Visitor& visitor) {
    std::ranges::fill(windows_, Window{});
    for (int node = start; node > 0; --node) {
      if (blocks_[node]) step_back(node, std::move(blocks_[node]), visitor);
    }
    if (blocks_[0]) {
      windows_[0] = blocks_[0].window;
      visitor.input(std::move(blocks_[0]));
    }
  }

  template <class Visitor>
  void step_back(int index, Held block, Visitor& visitor) {
    const Node& node = graph_[index];
    if (!node.is_linear() && visitor.stops_at_lines()) {
      return launch(ApplyLines<T, true>{(*state_)[index], block, totals()});
    }
    if constexpr (Visitor::kWholeWindows) {
      block = widened(Window::whole(node.shape), block);
    } else if (node.is_dense()) {
      block = widened(contiguous(node.shape, block.window), block);
    }
    windows_[index] = block.window;
    pace(index);
    if (Visitor::kProves && node.is_linear() && !graph_.facts(index).only_copies) {
      launch(PaySlack<T>{(*state_)[index], block, totals()});
    }

    // Finding a field can take a look at every element, and most walks repeat the last one's
    // windows.
    auto& [seen, field] = fields_[index];
    if (seen != block.window) field = graph_.field(index, seen = block.window);
    if (field.size() == 0) return;  // The rows met only padding.
    deliver(node.operands[0], carry_back(index, block, field, visitor));
  }

  // The coefficients of a node's first operand, over `field`. It delivers those of any other.
  template <class Visitor>
  Held carry_back(int index, Held& block, const Window& field, Visitor& visitor) {
    const Node& node = graph_[index];
    const auto in_place = [&] { return Held{std::move(block.buffer), field}; };
    switch (node.operation) {
      case Operation::kInput:  // It has no operand.
        break;
      case Operation::kDense:
      case Operation::kConvolution: {
        Held result = take(field);
        device_.multiply_back(*model_[index].weights, grid_, Block<T>(block), Block<T>(result));
        return result;
      }
      case Operation::kScale:
        launch(ScaleRows<T>{node.shape, block, model_[index].row_scale.get()});
        return in_place();
      case Operation::kIndexMap: {
        if (only_relabels(index, field)) return in_place();
        Held result = zeros(field);
        launch(MapRows<T>{node.shape, block, result, model_[index].origins.get()});
        return result;
      }
      case Operation::kAdd:
        deliver(node.operands[1], copy_of(block, field));
        return in_place();
      case Operation::kMaxPool: {
        Held result = zeros(field);
        visitor.pool(index, block, result);
        return result;
      }
      case Operation::kMultiply: {
        Held left = zeros(field), right = zeros(graph_.field(index, block.window, 1));
        visitor.product(index, block, Sides<T>{left, right});
        deliver(node.operands[1], std::move(right));
        return left;
      }
      case Operation::kActivation:
        visitor.activation(index, block);
        return in_place();
    }
    no_such_case();
  }

  // A node's offsets, over the window where the last walk back met it.
  template <class Visitor>
  Held carry_forward(int index, Visitor& visitor) {
    const Node& node = graph_[index];
    const Window& window = windows_[index];
    Held& operand = blocks_[node.operands[0]];
    if (!operand) return zeros(window);
    const auto own_copy = [&] {
      const bool spent = graph_.facts(node.operands[0]).last_reader == index;
      return spent && operand.window == window ? std::move(operand) : copy_of(operand, window);
    };
    Held result;
    switch (node.operation) {
      case Operation::kInput:  // It has no operand.
        break;
      case Operation::kDense:
      case Operation::kConvolution:
        result = take(window);
        device_.multiply_forward(*model_[index].weights, grid_, Block<T>(operand),
                                 Block<T>(result));
        break;
      case Operation::kScale:
        result = own_copy();
        launch(ScaleRows<T>{node.shape, result, model_[index].row_scale.get()});
        break;
      case Operation::kIndexMap:
        result = take(window);
        launch(MapValues<T>{node.shape, operand, result, model_[index].origins.get()});
        break;
      case Operation::kAdd:
        result = copy_of(operand, window);
        launch(AddValues<T>{blocks_[node.operands[1]], result});
        break;
      case Operation::kMaxPool:
        result = take(window);
        visitor.pool_values(index, operand, result);
        break;
      case Operation::kMultiply: {
        const Held left = copy_of(operand, graph_.field(index, window, 0));
        const Held right = copy_of(blocks_[node.operands[1]], graph_.field(index, window, 1));
        result = take(window);
        visitor.product_values(index, Sides<T>{left, right}, result);
        break;
      }
      case Operation::kActivation:
        result = own_copy();
        visitor.activation_values(index, result);
        break;
    }
    return result;
  }

  // A reshape whose field has no further elements stores them in the same order.
  bool only_relabels(int node, const Window& field) const {
    return graph_.facts(node).reshapes && field.size() == windows_[node].size();
  }

  Held copy_of(const Held& block, const Window& part) {
    Held copy = take(part);
    launch(CopyRows<T>{part, block, copy});
    return copy;
  }

  void deliver(int node, Held block) {
    Held& waiting = blocks_[node];
    if (waiting) {
      waiting = widened(waiting.window.joined(block.window), waiting);
      launch(MergeRows<T>{(*state_)[node], block, waiting, totals()});
    } else {
      waiting = std::move(block);
    }
  }

  const Model<Device, T>& model_;
  const Graph& graph_;
  Device& device_;
  const State<Device, T>* state_ = nullptr;
  Grid grid_{};
  BlockPool<Device, T> pool_;
  std::vector<Held> blocks_;
  std::vector<Window> windows_;
  std::vector<std::pair<Window, Window>> fields_;
  std::vector<std::array<Scratch<Device, T>, kMostKeptArrays>> kept_;
  Scratch<Device, T> totals_;
};

template <class Device, class T>
using TileBody = std::function<void(int index, Tile<Device, T>&)>;

// tiles(count, body) runs the body for each index, on whichever threads are free.
template <class Device, class T>
using Tiles = std::function<void(int count, const TileBody<Device, T>&)>;

// One thread's memory.
template <class Device, class T>
struct Worker {
  explicit Worker(const Model<Device, T>& model) : tile(model, device) {}

  // One of a layer's arrays on the host, without its padding.
  template <class U>
  std::vector<U> fetch(const Layer<T>& layer, const U* array) {
    const std::size_t size = layer.shape.size();
    std::vector<U> values(size * state->inputs);
    device.download(values.data(), size, array, layer.pitch, size, state->inputs);
    return values;
  }

  Device device;
  Tile<Device, T> tile;
  std::optional<State<Device, T>> state;
};

}  // namespace newise
