// Compiled once for each instruction set, with NEWISE_ISA naming it.
#include "branch/forms.h"
#include "branch/tree.h"
#include "cpu/device.h"
#include "cpu/evaluator.h"
#include "walk/device_engine.h"

namespace newise::NEWISE_ISA {

// These read a tile's memory directly, so only the CPU has them.
template <class T>
class CpuEngine final : public DeviceEngine<CpuDevice, T> {
 public:
  using DeviceEngine<CpuDevice, T>::DeviceEngine;

  std::unique_ptr<Tree> tree(const Query& query, const int* clauses,
                             const Restrictions& restrictions,
                             const Resources& resources) override {
    return std::make_unique<DomainTree<CpuDevice, T>>(this->model(), query, clauses, restrictions,
                                                      resources);
  }

  void forms(const Query& query, const Resources& resources, double* forms) override {
    const Graph& graph = this->graph();
    const std::size_t each = 2 * graph[graph.output()].shape.size() * (graph[0].shape.size() + 1UL);
    const int steps = traits_of(query.method).optimizes ? query.effort.margin_steps : 0;
    this->run(query, resources, this->demand(query, 1), [&](auto& worker, auto&, Span group) {
      write_forms(worker.tile, *worker.state, steps, forms + group.begin * each);
    });
  }

  void evaluate(const Evaluation& job, const Resources& resources) override {
    evaluator_.run(job, resources);
  }

 private:
  Evaluator<T> evaluator_{this->model()};
};

std::unique_ptr<Engine> make(std::shared_ptr<const Graph> graph, Precision precision) {
  return with_precision(precision, [&]<class T>(T) -> std::unique_ptr<Engine> {
    return std::make_unique<CpuEngine<T>>(std::move(graph));
  });
}

}  // namespace newise::NEWISE_ISA
