// The network's own values and gradients at many points, one point for each row. None is a proof.
#pragma once

#include <mutex>
#include <utility>

#include "cpu/device.h"
#include "walk/plain_network.h"
#include "walk/team.h"

namespace newise::NEWISE_ISA {

template <class T>
struct AddBias {
  static constexpr bool kVectorised = true;
  Block<T> values;
  const double* bias;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    for (int slot = 0, size = values.window.size(); slot < size; ++slot) {
      add_to(values.data + lanes.at(slot), splat<V>(T(bias[slot])));
    }
  }
};

// The mean of each `length` consecutive elements.
template <class T>
struct AverageRuns {
  static constexpr bool kVectorised = true;
  Block<T> values;
  int length;
  T* means;

  template <class V>
  NEWISE_INLINE void run(Lanes lanes) const {
    for (int mean = 0, count = values.window.size() / length; mean < count; ++mean) {
      Sum<V> sum;
      for (int at = 0; at < length; ++at)
        sum.add(load<V>(values.data + lanes.at(mean * length + at)));
      store(means + lanes.at(mean), sum.total() / T(length));
    }
  }
};

// Every centre of a new state is zero, so the offsets that a tile carries are the values.
template <class T>
class Evaluator {
  using Walk = Tile<CpuDevice, T>;
  using Workers = std::vector<std::unique_ptr<Worker<CpuDevice, T>>>;

 public:
  explicit Evaluator(const Model<CpuDevice, T>& model) : model_(model), graph_(model.graph()) {}

  void run(const Evaluation& job, const Resources& resources) {
    const int each = CpuDevice::tile_rows<T>(graph_[0]), tiles = padded(job.count, each) / each;
    const Demand demand{.inputs = tiles,
                        .work_per_input = 2.0 * each * (graph_.products() + graph_.neurons()),
                        .shared_bytes = model_.bytes(),
                        .bytes_per_input = State<CpuDevice, T>::bytes_per_input(graph_) +
                                           each * Walk::bytes_per_row(graph_, true)};
    const int threads = CpuDevice::plan(demand, resources).threads;
    // The lock is not held during the work, in which a signal's handler may call this again.
    Workers workers = exchange_spare({});
    while (std::ssize(workers) < threads) {
      auto worker = std::make_unique<Worker<CpuDevice, T>>(model_);
      worker->state.emplace(graph_, 1);
      worker->state->inputs = 1;
      workers.push_back(std::move(worker));
    }
    Team(threads, resources.watch).run(tiles, [&](int index, int thread) {
      const Span rows = Span{index * each, (index + 1) * each}.within({0, job.count});
      workers[thread]->tile.begin(*workers[thread]->state, rows.size());
      evaluate(job, rows, workers[thread]->tile);
      Team::credit(1.0 / tiles);
    });
    exchange_spare(std::move(workers));
  }

 private:
  Workers exchange_spare(Workers workers) {
    const std::lock_guard lock(mutex_);
    return std::exchange(spare_, std::move(workers));
  }

  void evaluate(const Evaluation& job, Span rows, Walk& tile) const {
    int last = job.gradient ? job.gradient->node : 0;
    for (const Reading& reading : job.readings) last = std::max(last, reading.node);
    const auto observe = [&](int node, Block<T> values) {
      if (!graph_[node].bias.empty()) tile.launch(AddBias<T>{values, model_[node].bias.get()});
      for (const Reading& reading : job.readings) {
        if (reading.node != node) continue;
        const auto means = tile.take(values.window);
        tile.launch(AverageRuns<T>{values, reading.run, means.buffer.get()});
        write(tile, means.buffer.get(), values.window.size() / reading.run, rows, reading.values);
      }
    };
    PlainNetwork network(tile);
    auto points = read(tile, 0, rows, job.points);
    observe(0, points);
    tile.open_all_windows();
    tile.push_forward(std::move(points), last, network, observe);
    if (!job.gradient) return;
    const Gradient& wanted = *job.gradient;
    tile.substitute(wanted.node, read(tile, wanted.node, rows, wanted.seeds), network);
    auto gradient = network.take_gradient();
    if (!gradient) gradient = tile.zeros(Window::whole(graph_[0].shape));
    write(tile, gradient.buffer.get(), graph_[0].shape.size(), rows, wanted.values);
  }

  // The caller's arrays are [point][element], and a tile's are [element][point].
  typename Walk::Held read(Walk& tile, int node, Span rows, const Reals& array) const {
    auto block = tile.zeros(Window::whole(graph_[node].shape));
    const std::size_t size = graph_[node].shape.size();
    transpose(data_of<T>(array) + rows.begin * size, size, block.buffer.get(),
              tile.grid().columns(), rows.size(), size);
    return block;
  }

  static void write(Walk& tile, const T* block, std::size_t size, Span rows, const Reals& array) {
    transpose(block, tile.grid().columns(), data_of<T>(array) + rows.begin * size, size, size,
              rows.size());
  }

  // Four lines at a time, so that every store fills a short vector.
  static void transpose(const T* from, std::size_t from_pitch, T* __restrict to,
                        std::size_t to_pitch, std::size_t lines, std::size_t width) {
    using Four = typename VectorOf<T, 4>::Type;
    std::size_t line = 0;
    for (; line + 4 <= lines; line += 4, from += 4 * from_pitch) {
      for (std::size_t at = 0; at < width; ++at) {
        const Four column{from[at], from[from_pitch + at], from[2 * from_pitch + at],
                          from[3 * from_pitch + at]};
        std::memcpy(to + at * to_pitch + line, &column, sizeof column);
      }
    }
    for (; line < lines; ++line, from += from_pitch) {
      for (std::size_t at = 0; at < width; ++at) to[at * to_pitch + line] = from[at];
    }
  }

  const Model<CpuDevice, T>& model_;
  const Graph& graph_;
  std::mutex mutex_;
  Workers spare_;
};

}  // namespace newise::NEWISE_ISA
