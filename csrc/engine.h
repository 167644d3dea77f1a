// What the bindings see of a back end.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "journal.h"
#include "search/secant.h"
#include "watch.h"

namespace newise {

enum class Method { kNewise, kDeepCert, kVeriNet, kRobustVerifier, kIntervals, kOptimized };
enum class Norm { kInfinity, kTwo, kOne };
enum class Precision { kFloat32, kFloat64 };
enum class Ranges { kNone, kOutput, kEveryNode };

// Calls visit(T{}) with the type that a precision names.
template <class Visit>
auto with_precision(Precision precision, Visit visit) {
  switch (precision) {
    case Precision::kFloat32:
      return visit(float{});
    case Precision::kFloat64:
      return visit(double{});
  }
  no_such_case();
}

// A caller's array in the engine's precision.
using Reals = std::variant<std::span<float>, std::span<double>>;

// Throws std::bad_variant_access if the array has the other precision.
template <class T>
T* data_of(const Reals& array) {
  return std::get<std::span<T>>(array).data();
}

// For each input, the points within its radius of its centre that also lie inside its limits.
struct Regions {
  int count = 0;
  const double* centres = nullptr;  // [count, inputs]
  const double* radii = nullptr;    // [count]
  Norm norm = Norm::kInfinity;
  const double* lower = nullptr;  // [count, inputs], or null for no limits
  const double* upper = nullptr;
};

struct Resources {
  int threads = 1;
  std::size_t memory = 0;  // bytes; 0 for no limit
  Watch watch{};
};

// How hard a pass tries. All but `sketch` is for the `optimized` method.
struct Effort {
  int hidden_steps = 0;
  int margin_steps = 0;
  // Margins need no further steps once they keep this share of their value at the centre.
  double enough = 0;
  // Nor do they once a step changes their losses by less than this share. At zero, no row skips a
  // step for gaining little.
  double settled = 0;
  // The margins' lines, [count, elements of sites, margins]. They are written after the steps,
  // and read before them if `resume` is set. A pass has them on its device.
  std::optional<Reals> positions{};
  bool resume = false;
  // Gives guesses in place of bounds; see walk/sketch.h.
  bool sketch = false;
};

// How an attack proceeds.
struct Pursuit {
  int steps = 0;
  // Keeps each ball's size and seeks the least margin, which is then given in place of the norm.
  bool fixed = false;
};

struct Query {
  Regions regions;
  Method method = Method::kNewise;
  Ranges ranges = Ranges::kNone;
  int margins = 0;
  const int* pairs = nullptr;  // [count, margins, 2]: bound output[first] - output[second]
  Effort effort{};
  Page* page = nullptr;  // gets the choices that are made, for one region on the CPU
};

// Arrays that the caller owns.
struct Answer {
  double* outputs = nullptr;  // [count, outputs]: the centre's outputs, not a proof
  double* margins = nullptr;  // [count, margins]: proved lower bounds
  double* lower = nullptr;    // [count, elements of the nodes that Query::ranges names]
  double* upper = nullptr;
};

// One node's values, [count, elements / run]: the mean of each `run` consecutive elements.
struct Reading {
  int node = 0, run = 1;
  Reals values{};
};

// The gradient of seeds . (the elements of `node`), at the input.
struct Gradient {
  int node = 0;
  Reals seeds{}, values{};
};

// The network at points. Every array has a row for each point.
struct Evaluation {
  int count = 0;
  Reals points{};
  std::vector<Reading> readings{};
  std::optional<Gradient> gradient{};
};

// coefficients . input + constant >= 0. Either precision holds these coefficients exactly.
struct Constraint {
  std::vector<float> coefficients;
  double constant = 0;
};

// These inputs lie in the ranges of one of the alternatives.
struct Choice {
  using Ranges = std::vector<std::pair<double, double>>;
  std::vector<int> inputs;
  std::vector<Ranges> alternatives;
};

// What a witness must meet, beside lying in its region, which is then a box.
struct Restrictions {
  std::vector<Constraint> constraints;
  std::vector<Choice> choices;
  std::vector<int> whole;  // the inputs that are whole numbers
  // Proved ranges of every node's elements in order, or none. They hold in every region, of any
  // norm.
  std::vector<std::pair<double, double>> ranges;
};

struct Progress {
  bool finished = false;
  bool proved = false;  // that no region holds a witness
  std::size_t visits = 0;
  // Points that seem to be witnesses, unchecked, and the regions that they came from.
  std::vector<std::vector<double>> points;
  std::vector<int> regions;
};

// A search by branch and bound that is in progress.
class Tree {
 public:
  virtual ~Tree() = default;
  // Works until it is finished, has points to offer, has spent about this long, or has made
  // `visits` visits since it was built, which it never exceeds. A pause keeps every open domain.
  // The deadline or an exception does not, and the tree then never reports a proof.
  virtual Progress advance(double seconds, std::size_t visits) = 0;
};

// A network prepared for one device and precision. It may be used from several threads at once.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual const Graph& graph() const = 0;
  virtual Precision precision() const = 0;
  // Whether the centres and limits of a query may be in a GPU's memory.
  virtual bool reads_device_memory() const { return false; }
  // About how many multiplications one walk of every hidden row takes.
  virtual double pass_products() const = 0;

  virtual void bound(const Query& query, const Resources& resources, const Answer& answer) = 0;

  // Finishes a search for each region, whose own radius is ignored. With `Effort::sketch`, sketches
  // only guide them. At the deadline each keeps what it has proved.
  virtual void search(const Query& query, const Resources& resources,
                      std::span<RadiusSearch* const> searches) = 0;

  // Seeks, for each margin of the query, a point inside the limits where it is negative and that is
  // near the centre in the regions' norm. `offsets`, [count, inputs, margins], holds the starting
  // points and then the best found. `norms`, [count, margins], holds the radii to start from and
  // then the points' norms, or infinity. At the deadline it gives what it has found.
  virtual void attack(const Query& query, const Resources& resources, Pursuit pursuit,
                      Reals offsets, Reals norms) = 0;

  // Searches the regions, until the deadline, for a witness: a point where every margin of some
  // clause is at most zero. `clauses`, [count, margins], is equal along the margins of one clause,
  // and negative for a margin that only pads. The tree borrows every array, and the engine.
  virtual std::unique_ptr<Tree> tree(const Query&, const int* /*clauses*/, const Restrictions&,
                                     const Resources&) {
    throw std::invalid_argument("branch and bound runs only on the CPU");
  }

  // Linear functions that enclose the outputs, [count, 2, outputs, inputs + 1]; see branch/forms.h.
  virtual void forms(const Query&, const Resources&, double* /*forms*/) {
    throw std::invalid_argument("linear bounds are found only on the CPU");
  }

  virtual void evaluate(const Evaluation&, const Resources&) {
    throw std::invalid_argument("plain evaluation runs only on the CPU");
  }

  // The lines that a pass would use for the first hidden node, which must be an activation, as
  // [count, 6, elements]: the centres of its operand and of itself, then slope and intercept of the
  // lower and of the upper line, in offsets from those centres.
  virtual void first_lines(const Query& query, double* lines) = 0;
};

// The instruction sets that this build has and this processor runs, fastest first.
std::vector<std::string> instruction_sets();

std::unique_ptr<Engine> make_cpu_engine(std::shared_ptr<const Graph> graph, Precision precision,
                                        const std::string& instruction_set);

}  // namespace newise
