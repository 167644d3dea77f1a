// An Engine on any device: divides a batch into groups, and the groups among threads.
//
// A Device supplies memory (Array, zeros, uninitialised, array_of, upload, download, clear), kernel
// launches (for_neurons, for_rows, pace), products with a node's Weights (multiply_terms,
// multiply_back, multiply_forward) and its preferred sizes (tile_rows, padded_rows,
// spare_slots, plan). cpu/device.h documents each. One without host memory also has for_tiles,
// parts_for and catch_up; see cuda/device.h.
#pragma once

#include <mutex>
#include <stdexcept>

#include "search/searches.h"
#include "walk/pass.h"
#include "walk/plan.h"
#include "walk/team.h"

namespace newise {

template <class Device, class T>
class DeviceEngine : public Engine {
 public:
  explicit DeviceEngine(std::shared_ptr<const Graph> graph) : model_(std::move(graph)) {}

  const Graph& graph() const override { return model_.graph(); }

  Precision precision() const override {
    return sizeof(T) == 4 ? Precision::kFloat32 : Precision::kFloat64;
  }

  double pass_products() const override {
    double products = 0;
    for (int node = 0; node < graph().size(); ++node) {
      const NodeFacts& facts = graph().facts(node);
      if (facts.feeds_relaxation && !facts.monotone) products += model_.row_products(node);
    }
    return products;
  }

  void bound(const Query& asked, const Resources& resources, const Answer& answer) override {
    Query query = asked;
    Device device;
    std::optional<Staged<Device, T>> positions;
    if (query.effort.positions) {
      const std::span<T> host = std::get<std::span<T>>(*query.effort.positions);
      query.effort.positions =
          std::span(positions.emplace(device, host.data(), host.size()).get(), host.size());
    }
    run(query, resources, demand(query, 0), [&](Worker& worker, auto& pass, Span group) {
      pass.bound_margins(answer.margins + std::size_t(group.begin) * query.margins);
      const Layer<T>& output = (*worker.state)[graph().output()];
      const std::vector<double> centres = worker.fetch(output, output.centre);
      std::ranges::copy(centres, answer.outputs + std::size_t(group.begin) * output.shape.size());
      if (query.ranges != Ranges::kNone) report_ranges(worker, query.ranges, group, answer);
    });
    if (positions) positions->fetch();
  }

  void search(const Query& query, const Resources& resources,
              std::span<RadiusSearch* const> searches) override {
    Demand needs = demand(query, 0);
    needs.work_per_input *= 3;  // A search takes at least about so many passes.
    for_groups(resources, needs, [&](Worker& worker, const auto& tiles, Span group) {
      GroupSearch(model_, worker, tiles, part_of(query, group), 1.0 * group.size() / needs.inputs)
          .run(searches.subspan(group.begin, group.size()));
    });
  }

  void attack(const Query& query, const Resources& resources, Pursuit pursuit, Reals offsets,
              Reals norms) override {
    const std::span<T> found = std::get<std::span<T>>(norms);
    std::vector<T> radii(found.begin(), found.end());
    std::ranges::fill(found, kInfinity<T>);
    try {
      run(query, resources, demand(query, pursuit.steps), [&](Worker&, auto& pass, Span) {
        pass.attack(pursuit, radii.data(), data_of<T>(offsets), found.data());
      });
    } catch (const Stopped&) {
      // The attempts that never began have found nothing.
    }
  }

  void first_lines(const Query& query, double* lines) override {
    run(query, Resources{}, demand(query, 0), [&](Worker& worker, auto&, Span group) {
      const Layer<T>& layer = (*worker.state)[1];
      const std::size_t size = layer.shape.size();
      double* column = lines + group.begin * 6 * size;
      const auto report = [&](const auto* array) {
        const auto values = worker.fetch(layer, array);
        for (std::size_t at = 0; at < values.size(); ++at) {
          column[at / size * 6 * size + at % size] = values[at];
        }
        column += size;
      };
      report((*worker.state)[0].centre);
      report(layer.centre);
      report(layer.floor.slope);
      report(layer.floor.intercept);
      report(layer.ceiling.slope);
      report(layer.ceiling.intercept);
    });
  }

 protected:
  const Model<Device, T>& model() const { return model_; }

  using Worker = newise::Worker<Device, T>;
  using Workers = std::vector<std::unique_ptr<Worker>>;

  // Bounds the nodes for each group, then calls finish(worker, pass, group).
  template <class Finish>
  void run(const Query& query, const Resources& resources, const Demand& demand, Finish finish) {
    for_groups(resources, demand, [&](Worker& worker, const auto& tiles, Span group) {
      Pass pass(model_, worker.device, *worker.state, query, tiles);
      pass.bound_nodes(group, 1.0 * group.size() / demand.inputs);
      finish(worker, pass, group);
    });
  }

  // Calls body(worker, tiles, group) for each group.
  template <class Body>
  void for_groups(const Resources& resources, const Demand& demand, const Body& body) {
    const int count = demand.inputs;
    if (count == 0) return;
    const Plan plan = Device::plan(demand, resources);
    Workers workers = borrow(plan.threads);
    Team team(plan.threads, resources.watch);
    team.run(padded(count, plan.group) / plan.group, [&](int index, int thread) {
      Worker& worker = *workers[thread];
      if (!worker.state || worker.state->capacity() < plan.group) {
        worker.state.emplace(graph(), plan.group);
      }
      const Tiles<Device, T> tiles = [&](int tile_count, const TileBody<Device, T>& each) {
        if constexpr (Device::kHostMemory) {
          team.share(thread, tile_count, [&](int tile, int on) { each(tile, workers[on]->tile); });
        } else {
          worker.device.for_tiles(tile_count, plan.spare_bytes,
                                  [&](int tile) { each(tile, worker.tile); });
        }
      };
      body(worker, tiles, Span{index * plan.group, (index + 1) * plan.group}.within({0, count}));
    });
    const std::lock_guard lock(mutex_);
    spare_ = std::move(workers);
  }

  Demand demand(const Query& query, int attack_steps) const {
    int rows = 0;
    for (int node = 0; node < graph().size(); ++node) {
      rows = std::max(rows, Device::template tile_rows<T>(graph()[node]));
    }
    const MethodTraits method = traits_of(query.method);
    const bool keeps = method.optimizes || attack_steps > 0;
    const std::size_t positions = method.optimizes && !Device::kHostMemory
                                      ? graph().site_elements() * query.margins * sizeof(T)
                                      : 0;
    const int steps = attack_steps + query.effort.margin_steps;
    const double hidden = method.rule == Rule::kFlat ? 0 : graph().hidden_products();
    return {.inputs = query.regions.count,
            .work_per_input = hidden + graph().products() * (16 + 32 * steps),
            .shared_bytes = model_.bytes(),
            .bytes_per_input = State<Device, T>::bytes_per_input(graph()) + positions +
                               rows * Tile<Device, T>::bytes_per_row(graph(), keeps)};
  }

 private:
  Query part_of(Query query, Span group) const {
    Regions& regions = query.regions;
    for (const double** rows : {&regions.centres, &regions.lower, &regions.upper}) {
      if (*rows) *rows += std::size_t(group.begin) * graph()[0].shape.size();
    }
    regions.count = group.size();
    query.pairs += std::size_t(2) * group.begin * query.margins;
    return query;
  }

  Workers borrow(int count) {
    const std::lock_guard lock(mutex_);
    Workers workers = std::exchange(spare_, {});
    workers.resize(count);
    for (auto& worker : workers) {
      if (!worker) worker = std::make_unique<Worker>(model_);
    }
    return workers;
  }

  void report_ranges(Worker& worker, Ranges ranges, Span group, const Answer& answer) const {
    const bool every = ranges == Ranges::kEveryNode;
    const std::size_t pitch = every ? graph().neurons() : graph()[graph().output()].shape.size();
    std::size_t start = group.begin * pitch;
    std::vector<int> undefined(group.size());
    worker.device.download(undefined.data(), 0, worker.state->undefined, 0, undefined.size(), 1);
    for (int node = every ? 0 : graph().output(); node < graph().size(); ++node) {
      const Layer<T>& layer = (*worker.state)[node];
      const std::size_t size = layer.shape.size();
      const auto centre = worker.fetch(layer, layer.centre);
      const auto lower = worker.fetch(layer, layer.lower), upper = worker.fetch(layer, layer.upper);
      for (std::size_t at = 0; at < centre.size(); ++at) {
        const auto range = Interval<double>{lower[at], upper[at]}.shifted(centre[at]);
        const std::size_t to = start + at / size * pitch + at % size;
        answer.lower[to] = undefined[at / size] ? -kInfinity<double> : range.lower;
        answer.upper[to] = undefined[at / size] ? kInfinity<double> : range.upper;
      }
      start += size;
    }
  }

  Model<Device, T> model_;
  std::mutex mutex_;
  Workers spare_;
};

}  // namespace newise
