// Branch and bound: keeps the open domains, and visits them in batches on every thread.
#pragma once

#include <cstdint>
#include <queue>
#include <utility>

#include "branch/visit.h"
#include "walk/plan.h"
#include "walk/team.h"

namespace newise {

template <class Device, class T>
class DomainTree final : public Tree {
 public:
  // The query's arrays must outlive the tree.
  DomainTree(const Model<Device, T>& model, const Query& query, const int* clauses,
             const Restrictions& restrictions, const Resources& resources)
      : model_(model),
        query_(query),
        clauses_(clauses),
        confines_(restrictions, model.graph()[0].shape.size()),
        watch_(resources.watch) {
    const Graph& graph = model.graph();
    const std::size_t rows = Device::template tile_rows<T>(graph[graph.output()]);
    const Demand demand{
        .inputs = resources.threads,
        .work_per_input = kInfinity<double>,
        .shared_bytes = model.bytes(),
        // Multipliers and traces each take no more than a pass does.
        .bytes_per_input = 3 * (State<Device, T>::bytes_per_input(graph) +
                                rows * Tile<Device, T>::bytes_per_row(graph, true))};
    const int threads = Device::plan(demand, resources).threads;
    memory_ = resources.memory == 0
                  ? kUsualMemory
                  : resources.memory - demand.shared_bytes - threads * demand.bytes_per_input;
    for (int thread = 0; thread < threads; ++thread) {
      workers_.push_back(std::make_unique<Worker<Device, T>>(model));
      workers_.back()->state.emplace(graph, 1);
    }
  }

  Progress advance(double seconds, std::size_t visits) override {
    const Deadline pause(seconds);
    Progress progress;
    while (progress.points.empty() && !is_finished() && visits_ < visits && !pause.has_passed() &&
           !watch_.deadline.has_passed()) {
      const Deadline soon(kBatchSeconds);
      visit_batch(visits - visits_, progress);
      // Under a limit on visits the order must repeat, so the clock has no say.
      const bool is_slow = visits == SIZE_MAX && soon.has_passed();
      batch_ = is_slow ? std::max(batch_ / 2, 1) : std::min(2 * batch_, kLargestBatch);
    }
    progress.visits = visits_;
    progress.finished = is_finished();
    progress.proved = is_finished() && !gave_up_;
    return progress;
  }

 private:
  // For the open domains, if the caller sets no limit.
  static constexpr std::size_t kUsualMemory = std::size_t{1} << 30;
  // Ranking finds witnesses sooner, but its queue grows with the tree's width. A proof needs every
  // domain in any order, so only this many bytes are ranked.
  static constexpr std::size_t kMostRanked = std::size_t{1} << 26;
  // Batches grow until starting the threads costs nothing beside them. Longer ones would follow the
  // ranking less closely, and pause later.
  static constexpr double kBatchSeconds = 0.01;
  static constexpr int kLargestBatch = 256;  // for each thread

  bool is_finished() const {
    return opened_ == query_.regions.count && ranked_.empty() && stack_.empty();
  }

  Query query_of(int region) const {
    const std::size_t start = std::size_t(region) * model_.graph()[0].shape.size();
    Query query = query_;
    Regions& regions = query.regions;
    regions.count = 1;
    regions.centres += start;
    regions.radii += region;
    if (regions.lower) regions.lower += start, regions.upper += start;
    query.pairs += std::size_t(2) * region * query.margins;
    return query;
  }

  void visit_batch(std::size_t visits_left, Progress& progress) {
    // The batch's domains leave the tree. Whatever is thrown before their outcomes are all in it,
    // they must not pass for closed.
    bool gave_up = std::exchange(gave_up_, true);
    const int threads = static_cast<int>(workers_.size());
    // Past half of the memory, one domain at a time keeps the stack as short as the tree is deep.
    const std::size_t most =
        held_ > memory_ / 2 ? 1 : std::min(std::size_t(batch_) * threads, visits_left);
    std::vector<Domain<T>> domains;
    const int first = opened_;
    if (held_ <= ranking_limit())
      opened_ = std::min<std::size_t>(query_.regions.count, opened_ + most);
    while (domains.size() + (opened_ - first) < most && !(ranked_.empty() && stack_.empty()))
      domains.push_back(take());

    std::vector<Outcome<T>> outcomes(domains.size() + (opened_ - first), {.gave_up = true});
    const auto region_of = [&](std::size_t index) {
      return index < domains.size() ? domains[index].goal->region
                                    : first + int(index - domains.size());
    };
    Team team(threads, watch_);
    const auto visit_one = [&](int index, int thread) {
      const Tiles<Device, T> tiles = [&](int count, const TileBody<Device, T>& body) {
        team.share(thread, count, [&](int tile, int on) { body(tile, workers_[on]->tile); });
      };
      const int region = region_of(index);
      Query query = query_of(region);
      if (std::size_t(index) < domains.size()) query.page = domains[index].page;
      Visit visit(model_, *workers_[thread], tiles, query, confines_);
      outcomes[index] = std::size_t(index) < domains.size()
                            ? visit.refine(domains[index])
                            : visit.open(region, clauses_ + std::size_t(region) * query_.margins);
    };
    try {
      team.run(static_cast<int>(outcomes.size()), visit_one);
    } catch (const Stopped&) {
      // The visits that did end may have points to offer.
    }

    visits_ += outcomes.size();
    for (std::size_t index = 0; index < outcomes.size(); ++index) {
      Outcome<T>& outcome = outcomes[index];
      gave_up |= outcome.gave_up;
      for (Domain<T>& domain : outcome.domains) gave_up |= !keep(std::move(domain));
      if (!outcome.candidate.point.empty()) {
        progress.regions.push_back(region_of(index));
        progress.points.push_back(std::move(outcome.candidate.point));
      }
    }
    gave_up_ = gave_up;
  }

  std::size_t ranking_limit() const { return std::min(memory_ / 4, kMostRanked); }

  // The domains nearest to a witness come first. Once they are many, new ones go depth first.
  // Returns whether there was room.
  bool keep(Domain<T> domain) {
    const std::size_t bytes = domain.known->bytes();
    if (held_ + bytes > memory_) return false;
    held_ += bytes;
    held_ > ranking_limit() ? stack_.push_back(std::move(domain)) : ranked_.push(std::move(domain));
    return true;
  }

  Domain<T> take() {
    Domain<T> domain = stack_.empty() ? ranked_.top() : stack_.back();
    stack_.empty() ? ranked_.pop() : stack_.pop_back();
    held_ -= domain.known->bytes();
    return domain;
  }

  const Model<Device, T>& model_;
  Query query_;
  const int* clauses_;
  Confines<T> confines_;
  Watch watch_;
  std::vector<std::unique_ptr<Worker<Device, T>>> workers_;
  std::priority_queue<Domain<T>> ranked_;
  std::vector<Domain<T>> stack_;
  std::size_t memory_ = 0, held_ = 0, visits_ = 0;
  int opened_ = 0, batch_ = 1;
  bool gave_up_ = false;
};

}  // namespace newise
