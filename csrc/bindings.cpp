// The extension module newise._core. It checks array shapes and releases the GIL; nothing more.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <array>
#include <list>
#include <optional>

#include "cuda/backend.h"
#include "engine.h"
#include "floating_point.h"

namespace py = pybind11;
using namespace py::literals;

namespace newise {
namespace {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Doubles = Array<double>;
using Limits = std::optional<std::pair<py::object, py::object>>;

// Python's side of Regions, Reading, Gradient and Answer: these own their arrays.
struct RegionArrays {
  py::object centres;
  Doubles radii;
  Norm norm;
  Limits limits;
};

struct ReadingArrays {
  int node, run;
  py::array values;
};

struct GradientArrays {
  int node;
  py::array seeds, values;
};

struct AnswerArrays {
  Doubles outputs, margins, lower, upper;
};

void require(bool holds, const char* rule) {
  if (!holds) throw std::invalid_argument(rule);
}

bool has_shape(const py::array& array, std::initializer_list<py::ssize_t> shape) {
  return std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim());
}

// The data of a C-contiguous float64 array of [count, inputs], from NumPy or CuPy.
const double* rows_of(const Engine& engine, const py::object& array, py::ssize_t count) {
  const bool on_device = py::hasattr(array, "__cuda_array_interface__");
  require(!on_device || engine.reads_device_memory(), "this engine cannot read a GPU's memory");
  const py::dict facts = array.attr(on_device ? "__cuda_array_interface__" : "__array_interface__");
  require(py::str("<f8").equal(facts["typestr"]) && facts.attr("get")("strides").is_none() &&
              py::make_tuple(count, engine.graph()[0].shape.size()).equal(facts["shape"]),
          "centres and limits must be contiguous float64 arrays of [count, inputs]");
  return reinterpret_cast<const double*>(py::tuple(facts["data"])[0].cast<std::uintptr_t>());
}

Regions regions_of(const Engine& engine, const RegionArrays& arrays) {
  const auto& [centres, radii, norm, limits] = arrays;
  const py::ssize_t count = radii.size();
  require(std::all_of(radii.data(), radii.data() + count, [](double r) { return r >= 0; }),
          "a radius must not be negative or NaN");
  Regions regions{static_cast<int>(count), rows_of(engine, centres, count), radii.data(), norm};
  if (limits) {
    regions.lower = rows_of(engine, limits->first, count);
    regions.upper = rows_of(engine, limits->second, count);
  }
  return regions;
}

Query query_of(const Engine& engine, const RegionArrays& arrays, Method method,
               const Array<int>& pairs) {
  const Graph& graph = engine.graph();
  const Regions regions = regions_of(engine, arrays);
  const int outputs = graph[graph.output()].shape.size();
  require(pairs.ndim() == 3 && has_shape(pairs, {regions.count, pairs.shape(1), 2}) &&
              std::all_of(pairs.data(), pairs.data() + pairs.size(),
                          [&](int output) { return 0 <= output && output < outputs; }),
          "pairs must be [count, margins, 2] and name outputs");
  return {regions, method, Ranges::kNone, static_cast<int>(pairs.shape(1)), pairs.data()};
}

void observe(const Engine& engine, Query& query, Page* page) {
  require(!page || (query.regions.count == 1 && !engine.reads_device_memory()),
          "a page is for one region, on the CPU");
  query.page = page;
}

// An array that the core reads and writes in place.
Reals in_place(const Engine& engine, py::array& array, std::initializer_list<py::ssize_t> shape) {
  return with_precision(engine.precision(), [&]<class T>(T) -> Reals {
    require(array.dtype().equal(py::dtype::of<T>()) && has_shape(array, shape) &&
                (array.flags() & py::array::c_style),
            "an array has the wrong shape, order or precision");
    return std::span(static_cast<T*>(array.mutable_data()), array.size());
  });
}

void attack(Engine& engine, RegionArrays regions, const Array<int>& pairs, Pursuit pursuit,
            py::array offsets, py::array norms, const Resources& resources) {
  // Each attempt has a radius of its own, in `norms`, so only the limits confine it.
  const py::ssize_t count = py::len(regions.centres);
  regions.radii = Doubles(count);
  std::fill_n(regions.radii.mutable_data(), count, INFINITY);
  const Query query = query_of(engine, regions, Method::kIntervals, pairs);
  const Reals points =
      in_place(engine, offsets, {count, engine.graph()[0].shape.size(), query.margins});
  const Reals sizes = in_place(engine, norms, {count, query.margins});
  const py::gil_scoped_release release;
  engine.attack(query, resources, pursuit, points, sizes);
}

AnswerArrays bound(Engine& engine, const RegionArrays& regions, Method method,
                   const Array<int>& pairs, Ranges ranges, Effort effort,
                   std::optional<py::array> positions, const Resources& resources, Page* page) {
  const Graph& graph = engine.graph();
  const py::ssize_t count = regions.radii.size(), outputs = graph[graph.output()].shape.size();
  Query query = query_of(engine, regions, method, pairs);
  query.ranges = ranges;
  observe(engine, query, page);
  query.effort = effort;
  require(positions || !effort.resume, "there are no positions to resume from");
  if (positions) {
    query.effort.positions =
        in_place(engine, *positions, {count, py::ssize_t(graph.site_elements()), query.margins});
  }
  const py::ssize_t elements = ranges == Ranges::kNone     ? 0
                               : ranges == Ranges::kOutput ? outputs
                                                           : py::ssize_t(graph.neurons());
  AnswerArrays found{Doubles({count, outputs}), Doubles({count, pairs.shape(1)}),
                     Doubles({count, elements}), Doubles({count, elements})};
  const Answer answer{found.outputs.mutable_data(), found.margins.mutable_data(),
                      found.lower.mutable_data(), found.upper.mutable_data()};
  {
    const py::gil_scoped_release release;
    engine.bound(query, resources, answer);
  }
  return found;
}

void search(Engine& engine, const RegionArrays& regions, Method method, const Array<int>& pairs,
            Effort effort, const std::vector<RadiusSearch*>& searches, const Resources& resources) {
  Query query = query_of(engine, regions, method, pairs);
  query.effort = effort;
  require(std::ssize(searches) == query.regions.count && !effort.resume &&
              std::ranges::all_of(searches, [](auto* each) { return each && each->radius >= 0; }),
          "each region needs a search, whose radius is not negative or NaN");
  const py::gil_scoped_release release;
  engine.search(query, resources, searches);
}

void evaluate(Engine& engine, py::array points, std::vector<ReadingArrays> readings,
              std::optional<GradientArrays> gradient, const Resources& resources) {
  const Graph& graph = engine.graph();
  const py::ssize_t count = py::len(points);
  const auto rows = [&](py::array& array, int node, int run) {
    require(0 <= node && node < graph.size(), "there is no such node");
    require(run > 0 && graph[node].shape.size() % run == 0, "a run must divide its node");
    return in_place(engine, array, {count, graph[node].shape.size() / run});
  };
  Evaluation job{static_cast<int>(count), rows(points, 0, 1)};
  for (auto& [node, run, values] : readings)
    job.readings.push_back({node, run, rows(values, node, run)});
  if (gradient) {
    auto& [node, seeds, values] = *gradient;
    job.gradient = Gradient{node, rows(seeds, node, 1), rows(values, 0, 1)};
  }
  const py::gil_scoped_release release;
  if (count > 0) engine.evaluate(job, resources);
}

// A tree with the Python objects that it borrows from.
struct OwnedTree {
  py::tuple borrowed;
  std::unique_ptr<Tree> tree;
};

void check_restrictions(const Restrictions& restrictions, const Graph& graph, Norm norm) {
  const auto& [constraints, choices, whole, known] = restrictions;
  const int inputs = graph[0].shape.size();
  require(known.empty() || known.size() == graph.neurons(), "ranges must fit the nodes");
  const auto are_inputs = [&](const std::vector<int>& list) {
    return std::ranges::all_of(list, [&](int at) { return Span{0, inputs}.holds(at); });
  };
  bool fit = are_inputs(whole);
  for (const Constraint& each : constraints) fit &= std::ssize(each.coefficients) == inputs;
  for (const Choice& choice : choices) {
    fit &= are_inputs(choice.inputs);
    for (const auto& ranges : choice.alternatives) fit &= ranges.size() == choice.inputs.size();
  }
  require(fit, "restrictions must fit the inputs");
  require(norm == Norm::kInfinity || (constraints.empty() && choices.empty() && whole.empty()),
          "only a box takes restrictions");
}

OwnedTree tree(const py::object& self, const RegionArrays& regions, const Array<int>& pairs,
               const Array<int>& clauses, const Restrictions& restrictions,
               const Resources& resources, Page* page) {
  Engine& engine = self.cast<Engine&>();
  check_restrictions(restrictions, engine.graph(), regions.norm);
  Query query = query_of(engine, regions, Method::kOptimized, pairs);
  observe(engine, query, page);
  require(has_shape(clauses, {query.regions.count, query.margins}),
          "clauses must be [count, margins]");
  return {
      py::make_tuple(self, regions.centres, regions.radii, regions.limits, pairs, clauses, page),
      engine.tree(query, clauses.data(), restrictions, resources)};
}

Progress advance(OwnedTree& owned, double seconds, std::optional<std::size_t> visits) {
  const py::gil_scoped_release release;
  return owned.tree->advance(seconds, visits.value_or(SIZE_MAX));
}

Doubles forms(Engine& engine, const RegionArrays& regions, Method method, Effort effort,
              const Resources& resources) {
  const Graph& graph = engine.graph();
  Doubles found({regions.radii.size(), py::ssize_t{2},
                 py::ssize_t{graph[graph.output()].shape.size()},
                 py::ssize_t{graph[0].shape.size() + 1}});
  const Query query{.regions = regions_of(engine, regions), .method = method, .effort = effort};
  double* data = found.mutable_data();
  {
    const py::gil_scoped_release release;
    engine.forms(query, resources, data);
  }
  return found;
}

Doubles first_lines(Engine& engine, const RegionArrays& regions, Method method) {
  const Graph& graph = engine.graph();
  require(graph.size() > 1 && graph[1].is_curve(), "the first hidden node must be an activation");
  Doubles lines({regions.radii.size(), py::ssize_t{6}, py::ssize_t{graph[1].shape.size()}});
  const Query query{regions_of(engine, regions), method};
  double* data = lines.mutable_data();
  {
    const py::gil_scoped_release release;
    engine.first_lines(query, data);
  }
  return lines;
}

std::unique_ptr<Engine> cpu_engine(std::shared_ptr<Graph> graph, Precision precision,
                                   const std::string& instruction_set) {
  const py::gil_scoped_release release;
  return make_cpu_engine(std::move(graph), precision, instruction_set);
}

// Lets code that runs without the GIL own a Python object.
std::shared_ptr<py::object> shared(py::object object) {
  return {new py::object(std::move(object)), [](py::object* owned) {
            const py::gil_scoped_acquire acquire;
            delete owned;
          }};
}

// Python handles a signal only when it is asked to, so without a listener Ctrl-C goes unheard.
Watch watch(double seconds, std::optional<py::function> listener, double interval) {
  if (!listener) return {Deadline(seconds)};
  const auto listen = [call = shared(std::move(*listener))](double share) {
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    (*call)(share);
  };
  return {Deadline(seconds), listen, interval};
}

// allocate(bytes) gives an object that owns device memory and has its address as `ptr`.
std::unique_ptr<Engine> cuda_engine(std::shared_ptr<Graph> graph, Precision precision, int device,
                                    std::uintptr_t stream, py::object allocate) {
  cuda::Context context{device, stream, [call = shared(std::move(allocate))](std::size_t bytes) {
                          const py::gil_scoped_acquire acquire;
                          const auto memory = shared((*call)(bytes));
                          const auto address = memory->attr("ptr").cast<std::uintptr_t>();
                          return std::shared_ptr<void>(memory, reinterpret_cast<void*>(address));
                        }};
  const py::gil_scoped_release release;
  return cuda::make_engine(std::move(graph), precision, std::move(context));
}

template <class T>
auto array_setter(std::vector<T> Node::* field) {
  return [field](Node& node, const Array<T>& values) {
    (node.*field).assign(values.data(), values.data() + values.size());
  };
}

// A context manager. The modes to restore belong to the thread and not to the object, so one object
// may be entered again, and by several threads.
struct StandardFloatingPoint {
  static inline thread_local std::list<FloatingPointMode> entered;
};

void bind_floating_point(py::module_& module) {
  py::class_<StandardFloatingPoint>(module, "StandardFloatingPoint")
      .def(py::init<>())
      .def("__enter__", [](StandardFloatingPoint& self) { self.entered.emplace_back(); })
      .def("__exit__", [](StandardFloatingPoint& self, const py::args&) {
        require(!self.entered.empty(), "this thread has not entered the standard mode");
        self.entered.pop_back();
      });
}

void bind_enumerations(py::module_& module) {
  py::enum_<Operation>(module, "Operation")
      .value("Input", Operation::kInput)
      .value("Dense", Operation::kDense)
      .value("Convolution", Operation::kConvolution)
      .value("Scale", Operation::kScale)
      .value("IndexMap", Operation::kIndexMap)
      .value("Add", Operation::kAdd)
      .value("MaxPool", Operation::kMaxPool)
      .value("Multiply", Operation::kMultiply)
      .value("Activation", Operation::kActivation);
  py::enum_<CurveShape>(module, "CurveShape")
      .value("increasing_s", CurveShape::kIncreasingS)
      .value("increasing_convex", CurveShape::kIncreasingConvex)
      .value("hinge", CurveShape::kHinge)
      .value("bending", CurveShape::kBending);
  py::enum_<Function>(module, "Function")
      .value("sigmoid", Function::kSigmoid)
      .value("tanh", Function::kTanh)
      .value("arctan", Function::kArctan)
      .value("relu", Function::kRelu)
      .value("elu", Function::kElu)
      .value("softplus", Function::kSoftplus)
      .value("gelu", Function::kGelu)
      .value("gelu_tanh", Function::kGeluTanh)
      .value("silu", Function::kSilu)
      .value("mish", Function::kMish)
      .value("hard_swish", Function::kHardSwish)
      .value("erf", Function::kErf)
      .value("exp", Function::kExp)
      .value("square", Function::kSquare)
      .value("sin", Function::kSine)
      .value("cube", Function::kCube)
      .value("sqrt", Function::kRoot)
      .value("rsqrt", Function::kInverseRoot)
      .value("reciprocal", Function::kReciprocal)
      .value("log", Function::kLogarithm)
      .value("floor", Function::kFloor)
      .value("round", Function::kRound)
      .value("sign", Function::kSign)
      .def_property_readonly("shape", &shape_of);
  py::enum_<Method>(module, "Method")
      .value("newise", Method::kNewise)
      .value("deepcert", Method::kDeepCert)
      .value("verinet", Method::kVeriNet)
      .value("robustverifier", Method::kRobustVerifier)
      .value("ibp", Method::kIntervals)
      .value("optimized", Method::kOptimized);
  py::enum_<Norm>(module, "Norm")
      .value("inf", Norm::kInfinity)
      .value("2", Norm::kTwo)
      .value("1", Norm::kOne);
  py::enum_<Precision>(module, "Precision")
      .value("float32", Precision::kFloat32)
      .value("float64", Precision::kFloat64);
  py::enum_<Ranges>(module, "Ranges")
      .value("none", Ranges::kNone)
      .value("output", Ranges::kOutput)
      .value("every_node", Ranges::kEveryNode);
}

void bind_arguments(py::module_& module) {
  py::class_<RegionArrays>(module, "Regions")
      .def(py::init<py::object, Doubles, Norm, Limits>(), py::kw_only(), "centres"_a, "radii"_a,
           "norm"_a, "limits"_a);
  py::class_<ReadingArrays>(module, "Reading")
      .def(py::init<int, int, py::array>(), py::kw_only(), "node"_a, "run"_a, "values"_a)
      .def_readonly("values", &ReadingArrays::values);
  py::class_<GradientArrays>(module, "Gradient")
      .def(py::init<int, py::array, py::array>(), py::kw_only(), "node"_a, "seeds"_a, "values"_a);
  py::class_<Effort>(module, "Effort")
      .def(
          py::init([](int hidden_steps, int margin_steps, double enough, bool resume, bool sketch) {
            return Effort{hidden_steps, margin_steps, enough, 0, std::nullopt, resume, sketch};
          }),
          py::kw_only(), "hidden_steps"_a, "margin_steps"_a, "enough"_a, "resume"_a, "sketch"_a);
  py::class_<Pursuit>(module, "Pursuit")
      .def(py::init<int, bool>(), py::kw_only(), "steps"_a, "fixed"_a);
  py::class_<Constraint>(module, "Constraint")
      .def(py::init<std::vector<float>, double>(), py::kw_only(), "coefficients"_a, "constant"_a);
  py::class_<Choice>(module, "Choice")
      .def(py::init<std::vector<int>, std::vector<Choice::Ranges>>(), py::kw_only(), "inputs"_a,
           "alternatives"_a);
  py::class_<Restrictions>(module, "Restrictions")
      .def(py::init<std::vector<Constraint>, std::vector<Choice>, std::vector<int>,
                    Choice::Ranges>(),
           py::kw_only(), "constraints"_a, "choices"_a, "whole"_a, "ranges"_a);
  py::class_<Watch>(module, "Watch")
      .def(py::init(&watch), py::kw_only(), "seconds"_a, "listener"_a, "interval"_a);
  py::class_<Resources>(module, "Resources")
      .def(py::init<int, std::size_t, Watch>(), py::kw_only(), "threads"_a, "memory"_a, "watch"_a);
}

void bind_graph(py::module_& module) {
  py::class_<Slide>(module, "Slide")
      .def(py::init<int, int, int, int>(), py::kw_only(), "kernel"_a, "stride"_a, "padding"_a,
           "dilation"_a);
  py::class_<Node>(module, "Node")
      .def(py::init([](Operation operation, std::vector<int> operands, std::array<int, 3> shape) {
             Node node;
             node.operation = operation;
             node.operands = std::move(operands);
             node.shape = {shape[0], shape[1], shape[2]};
             return node;
           }),
           py::kw_only(), "operation"_a, "operands"_a, "shape"_a)
      .def("set_weight",
           [](Node& node, const Doubles& values) {
             node.weight = SharedNumbers({values.data(), std::size_t(values.size())});
           })
      .def("share_weight", [](Node& node, const Node& other) { node.weight = other.weight; })
      .def("set_bias", array_setter(&Node::bias))
      .def("set_bias_error", array_setter(&Node::bias_error))
      .def("set_source", array_setter(&Node::source))
      .def(
          "set_stencil", [](Node& node, Slide y, Slide x) { node.stencil = {y, x}; }, py::kw_only(),
          "y"_a, "x"_a)
      .def_readwrite("weight_error", &Node::weight_error)
      .def_readwrite("groups", &Node::groups)
      .def_readwrite("summed", &Node::summed)
      .def_readwrite("function", &Node::function)
      .def_readwrite("leak", &Node::leak)
      .def_readwrite("least", &Node::least)
      .def_readwrite("most", &Node::most)
      .def_readwrite("limit", &Node::limit);
  py::class_<Graph, std::shared_ptr<Graph>>(module, "Graph").def(py::init<std::vector<Node>>());
}

void bind_results(py::module_& module) {
  py::class_<AnswerArrays>(module, "Answer")
      .def_readonly("outputs", &AnswerArrays::outputs)
      .def_readonly("margins", &AnswerArrays::margins)
      .def_readonly("lower", &AnswerArrays::lower)
      .def_readonly("upper", &AnswerArrays::upper);
  py::class_<Progress>(module, "Progress")
      .def_readonly("finished", &Progress::finished)
      .def_readonly("proved", &Progress::proved)
      .def_readonly("visits", &Progress::visits)
      .def_readonly("points", &Progress::points)
      .def_readonly("regions", &Progress::regions);
}

void bind_search(py::module_& module) {
  module.def("printable", &printable, "radius"_a);
  py::class_<RadiusSearch>(module, "RadiusSearch")
      .def(py::init<double, double, double, std::optional<double>>(), "start"_a, "cap"_a,
           "tolerance"_a, "to_beat"_a = py::none())
      .def_static("above", &RadiusSearch::above, "proved"_a, "start"_a, "cap"_a, "tolerance"_a)
      .def("record", &RadiusSearch::record, "passed"_a, "loss"_a)
      .def("root", &RadiusSearch::root)
      .def_readwrite("radius", &RadiusSearch::radius)
      .def_readwrite("slope", &RadiusSearch::slope)
      .def_readwrite("aim", &RadiusSearch::aim)
      .def_readonly("cap", &RadiusSearch::cap)
      .def_readonly("done", &RadiusSearch::done)
      .def_readonly("proved", &RadiusSearch::proved)
      .def_readonly("failed", &RadiusSearch::failed)
      .def_readonly("guess", &RadiusSearch::guess);
}

void bind_engine(py::module_& module) {
  py::register_exception<Stopped>(module, "OutOfTimeError");
  py::class_<OwnedTree>(module, "Tree")
      .def("advance", &advance, "seconds"_a, py::kw_only(), "visits"_a = py::none());
  py::class_<Engine>(module, "Engine")
      .def_property_readonly("hidden_work",
                             [](const Engine& engine) {
                               return engine.graph().hidden_products() / engine.graph().products();
                             })
      .def_property_readonly("site_elements",
                             [](const Engine& engine) { return engine.graph().site_elements(); })
      .def_property_readonly("pass_products", &Engine::pass_products)
      .def("bound", &bound, py::kw_only(), "regions"_a, "method"_a, "pairs"_a, "ranges"_a,
           "effort"_a, "positions"_a, "resources"_a, "page"_a = py::none())
      .def("search", &search, py::kw_only(), "regions"_a, "method"_a, "pairs"_a, "effort"_a,
           "searches"_a, "resources"_a)
      .def("attack", &attack, py::kw_only(), "regions"_a, "pairs"_a, "pursuit"_a, "offsets"_a,
           "norms"_a, "resources"_a)
      .def("tree", &tree, py::kw_only(), "regions"_a, "pairs"_a, "clauses"_a,
           "restrictions"_a = Restrictions{}, "resources"_a, "page"_a = py::none())
      .def("forms", &forms, py::kw_only(), "regions"_a, "method"_a, "effort"_a, "resources"_a)
      .def("evaluate", &evaluate, py::kw_only(), "points"_a, "readings"_a, "gradient"_a,
           "resources"_a)
      .def("first_lines", &first_lines, py::kw_only(), "regions"_a, "method"_a);
  module.def("instruction_sets", &instruction_sets);
  module.def("cuda_launcher", &cuda::launcher_name);
  module.def("cuda_counts", [] {
    const auto [launches, copies, synchronisations] = cuda::counts;
    return py::dict("launches"_a = launches, "copies"_a = copies,
                    "synchronisations"_a = synchronisations);
  });
  module.def("cpu_engine", &cpu_engine, py::kw_only(), "graph"_a, "precision"_a,
             "instruction_set"_a);
  module.def("cuda_engine", &cuda_engine, py::kw_only(), "graph"_a, "precision"_a, "device"_a,
             "stream"_a, "allocate"_a);
}

}  // namespace

void bind_journal(py::module_& module);  // in journal_bindings.cpp
void bind_sites(py::module_& module);    // in quadratic/bindings.cpp

}  // namespace newise

PYBIND11_MODULE(_core, module) {
  newise::bind_floating_point(module);
  newise::bind_enumerations(module);
  newise::bind_arguments(module);
  newise::bind_graph(module);
  newise::bind_results(module);
  newise::bind_search(module);
  newise::bind_journal(module);
  newise::bind_engine(module);
  newise::bind_sites(module);
}
