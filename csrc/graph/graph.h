// The network as the core sees it: a checked, immutable graph with the facts that do not depend on
// the input.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/operations.h"
#include "graph/pairing.h"
#include "math/curves.h"

namespace newise {

// Constant numbers, which its copies share.
class SharedNumbers : public std::span<const double> {
 public:
  SharedNumbers() = default;
  explicit SharedNumbers(std::span<const double> values)
      : owner_(std::make_shared<std::vector<double>>(values.begin(), values.end())) {
    span::operator=(*owner_);
  }

 private:
  std::shared_ptr<const std::vector<double>> owner_;
};

// See newise/graph/network.py for what the fields mean.
struct Node {
  Operation operation = Operation::kInput;
  std::vector<int> operands;
  Shape shape;
  SharedNumbers weight;
  std::vector<double> bias, bias_error;
  double weight_error = 0;
  Stencil stencil;
  int groups = 1;
  std::vector<int> source;
  bool summed = false;
  Function function = Function::kRelu;
  double leak = 0;
  double least = -kInfinity<double>, most = kInfinity<double>;
  double limit = kInfinity<double>;

  OperationTraits traits() const { return traits_of(operation); }
  bool is_linear() const { return traits().form == Form::kLinear; }
  bool is_curve() const { return traits().form == Form::kCurve; }
  bool has_planes() const { return traits().form == Form::kPlanes; }
  bool has_known_range() const { return least > -kInfinity<double> || most < kInfinity<double>; }
  bool has_product() const { return traits().product != Product::kNone; }
  bool is_dense() const { return traits().product == Product::kDense; }
};

struct NodeFacts {
  int fan_in = 1;   // operand elements in one output
  int fan_out = 1;  // outputs that one operand element reaches
  int last_reader = 0;
  bool feeds_relaxation = false;  // a later relaxation is chosen from this node's range
  bool feeds_output = false;      // the output's range is this node's, scaled or rearranged
  bool is_gate = false;           // one plain ReLU alone reads it, so no negative value matters
  bool range_passes_on = false;   // that ReLU's own range feeds a relaxation or the output
  bool first_product = false;     // a product whose operand's elements vary independently in a box
  bool monotone = false;          // every weight and slope since the input is non-negative
  bool never_negative = false;    // whatever the input, wherever it is defined
  bool has_diagonals = false;     // a product with rows for its factors' sums and differences
  int kept_size = 0;              // of the arrays that a visitor may keep at this node
  std::vector<Place> origins;     // an index map's sources; channel -1 for a zero
  bool reshapes = false;          // an index map that moves nothing
  bool only_copies = false;       // an index map that reads no element twice, so rows round nothing
};

// An operand of a curve or of a product. At each of its elements a row may tune its lines, and
// branch and bound may split.
struct Site {
  int node, side, operand;
  std::size_t first;  // its first element's place among those of all sites
};

class Graph {
 public:
  // Throws std::invalid_argument unless every index that a pass will form is in range.
  explicit Graph(std::vector<Node> nodes);

  int size() const { return static_cast<int>(nodes_.size()); }
  int output() const { return size() - 1; }
  const Node& operator[](int node) const { return nodes_[node]; }
  const NodeFacts& facts(int node) const { return facts_[node]; }
  Shape operand_shape(int node, int side = 0) const {
    return nodes_[nodes_[node].operands[side]].shape;
  }
  Pairing pairing(int node) const {
    return {nodes_[node].summed, {operand_shape(node, 0), operand_shape(node, 1)}};
  }
  const std::vector<Site>& sites() const { return sites_; }
  // Whether the published rules cover every operation: it has no product and no bending curve.
  bool is_classic() const { return is_classic_; }
  // Whether it is classic, and has no ReLU and no max-pool either.
  bool is_smooth() const { return is_smooth_; }

  int largest_node() const { return largest_node_; }
  std::size_t neurons() const { return neurons_; }
  std::size_t kept_elements() const { return kept_elements_; }
  std::size_t site_elements() const { return site_elements_; }
  // Multiplications in carrying one row through every node.
  double products() const { return products_; }
  // At most this many in bounding every hidden neuron by back-substitution.
  double hidden_products() const { return hidden_products_; }
  // The most nodes that are waiting for a later reader at any one time.
  int widest_cut() const { return widest_cut_; }

  // The part of a node's operand that the elements in `window` depend on. It may be empty.
  Window field(int node, const Window& window, int side = 0) const;

  // Multiplications, or work that takes as long, in carrying one row through so many elements.
  double step_products(int node, int elements) const {
    return elements * (facts_[node].fan_in + 8.0);
  }
  // The same for a row's whole walk from this window back to the input.
  double walk_products(int node, const Window& window) const;

  // Covers a node with boxes of at most `limit` elements whose fields overlap as much as possible.
  std::vector<Window> tiles(int node, int limit) const;

 private:
  void find_ranges_needed();
  void find_forward_facts(int node);
  void find_sites(int node);
  // The last node up to this one that does more than scale or move single elements.
  int origin_of(int node) const;

  std::vector<Node> nodes_;
  std::vector<NodeFacts> facts_;
  std::vector<Site> sites_;
  bool is_classic_ = true, is_smooth_ = true;
  int largest_node_ = 0;
  int widest_cut_ = 0;
  std::size_t neurons_ = 0, kept_elements_ = 0, site_elements_ = 0;
  double products_ = 0, hidden_products_ = 0;
};

// Throws std::invalid_argument, naming the rule that node `index` breaks.
void validate(const std::vector<Node>& nodes, int index);

// The smallest window around `window` whose elements are consecutive in the tensor.
Window contiguous(Shape shape, Window window);

}  // namespace newise
