// The operators that draw random numbers. The generator is counter-based: an element's bits are a
// hash of its position, so they are an element-wise formula that fuses like any other, and that no
// schedule or device changes.
//
//   bits = mix(mix(position + a) ^ b)
//
// a and b are the two words of the run's key. Each is offset by the node's stream, and by the
// iteration of each loop around the node.

#include "../Formulas/Axes.h"
#include "../Formulas/Elements.h"
#include "../Formulas/Positions.h"
#include "../Formulas/Reductions.h"
#include "../Node.h"
#include "pumice/Graph/Indices/RandomKey.h"
#include "pumice/SortScan/SortScan.h"

#include "llvm/Support/xxhash.h"

#include <bit>
#include <numbers>

namespace pumice::onnx {
namespace {

Tensor bitXor(Tensor a, Tensor b) { return graph::apply(Function::BitXor, {a, b}); }

/// The finalizer of MurmurHash3. It permutes the words, and each bit affects all the others.
Tensor mix(Tensor x) {
  x = bitXor(x, shiftRight(x, 16.0)) * double{0x85ebca6b};
  x = bitXor(x, shiftRight(x, 13.0)) * double{0xc2b2ae35};
  return bitXor(x, shiftRight(x, 16.0));
}

/// The random numbers of one node. Nodes with the same `seed` draw the same ones.
class Stream {
public:
  Stream(const Node &n, Extents extents) : n(n), extents(std::move(extents)) {
    graph::checkExtents(this->extents);
    auto seed = n.attribute<Attribute>("seed");
    if (auto real = dyn_cast_if_present<FloatAttr>(seed))
      identity = {std::bit_cast<uint64_t>(real.getValueAsDouble()), 1};
    else if (seed)
      identity = {static_cast<uint64_t>(n.integer("seed")), 2};
    else
      identity = {n.newStream(), 0};
    // fp16 would round a fraction up to 1, and a small probability to 0.
    n.g.keepFp32();
  }

  /// Returns floats in [0, 1) that are multiples of 2^-digits. Each call gives other ones.
  Tensor uniform(int digits = std::numeric_limits<float>::digits) {
    IndexSpace space(n.g.getContext(), extents.bounds());
    Tensor position = wordsOf(space.linearize(n.g.axes(std::ssize(extents)), extents));
    Tensor inner = mix(position + keyWord(0));
    Tensor bits = mix(bitXor(inner, keyWord(1)));
    return toF32(shiftRight(bits, 32.0 - digits)) * std::ldexp(1, -digits);
  }

  /// This is the Box-Muller transform. A GPU's logarithm of 1 may be slightly above 0.
  Tensor normal() {
    Tensor radius = sqrt(max(log(1.0 - uniform()) * -2.0, 0.0));
    return radius * graph::apply(Function::Cos, {uniform() * (2 * std::numbers::pi)});
  }

private:
  /// It has the whole result's extents, because a scalar would get a dispatch of its own.
  Tensor wordsOf(Index index) {
    return n.g.bitcast(n.g.index(extents, index, n.g.i32),
                       IntegerType::get(n.g.getContext(), 32, IntegerType::Unsigned));
  }

  /// Returns the next of the stream's own odd constants.
  double nextConstant() {
    std::array<uint64_t, 3> words = {identity[0], identity[1], constants++};
    ArrayRef bytes(reinterpret_cast<const uint8_t *>(words.data()), sizeof(words));
    return static_cast<uint32_t>(llvm::xxh3_64bits(bytes) | 1);
  }

  Tensor keyWord(uint8_t word) {
    Tensor key = wordsOf(graph::keyVariable(n.g.getContext(), word)) + nextConstant();
    for (const Extent &iteration : n.iterations())
      if (double factor = nextConstant(); iteration != 0)
        key = key + wordsOf(iteration.toIndex(n.g.getContext())) * factor;
    return key;
  }

  const Node &n;
  Extents extents;
  std::array<uint64_t, 2> identity;
  uint64_t constants = 0;
};

Tensor uniform(const Node &n, const Extents &extents, FloatType type) {
  // With no more digits than its type has, a fraction is never rounded up to 1.
  int digits = std::min<int>(type.getFPMantissaWidth(), std::numeric_limits<float>::digits);
  double low = n.real("low", 0), high = n.real("high", 1);
  Tensor fraction = Stream(n, extents).uniform(digits);
  // The width of the range may be too large for a float.
  Tensor half = fraction * (high / 2 - low / 2);
  return half + low + half;
}

Tensor normal(const Node &n, const Extents &extents, FloatType) {
  return Stream(n, extents).normal() * n.real("scale", 1) + n.real("mean", 0);
}

/// The rule for an operator with the attribute `shape`, or with an input that has the shape.
auto drawing(Tensor (*distribution)(const Node &, const Extents &, FloatType)) {
  return [=](const Node &n) {
    bool isLike = n.hasInput(0);
    auto type = dyn_cast<FloatType>(n.type("dtype", isLike ? n[0].element() : n.g.f32));
    if (!type)
      refuse("its result must be of a floating-point type");
    // An empty list, for a scalar, arrives as none.
    Extents extents = isLike ? n[0].extents() : Extents(n.integers("shape").value_or(Shape()));
    return n.g.cast(distribution(n, extents, type), type);
  };
}

Tensor bernoulli(const Node &n) {
  Tensor fraction = Stream(n, n[0].extents()).uniform();
  return n.g.cast(less(fraction, toF32(floats(n[0]))), n.type("dtype", n[0].element()));
}

/// Takes the first class whose cumulative weight is above a random share of the total. Sums in
/// another order round differently, so a class of no weight is excluded by a test of its own.
Tensor multinomial(const Node &n) {
  graph::Builder &g = n.g;
  Tensor input = floats(n.inputOfRank(0, 2));
  Extent batch = input.extent(0), classes = input.extent(1), count = n.integer("sample_size", 1);
  Type type = n.type("dtype", g.i32);
  if (type != g.i32 && type != g.i64)
    refuse("'dtype' must be int32 or int64");
  g.require(isLess(0, classes), "there are no classes");
  Tensor shares = Stream(n, {batch, count, 1}).uniform();

  Tensor logits = g.reshape(toF32(input), {batch, 1, classes});
  Tensor weights = exp(logits - largest(logits, 2));
  Tensor sums = sort_scan::scan(Function::Add, g.reshape(weights, {batch, classes, 1}));
  sums = g.reshape(sums, logits.extents());
  Tensor isPossible = less(0.0, weights), numbers = positionsAlong(logits, 2);
  Tensor isAbove = min(less(shares * sliceAt(sums, 2, classes - 1), sums), isPossible);
  Tensor lastPossible = largest(select(isPossible, numbers, 0.0), 2);
  Tensor chosen = min(smallest(select(isAbove, numbers, double{INT32_MAX}), 2), lastPossible);
  return g.cast(g.reshape(chosen, {batch, count}), type);
}

Outputs dropout(const Node &n) {
  Tensor x = n[0];
  if (!n.hasInput(2) || (n.isConstant(2) && n.integerInput(2) == Shape{0}))
    return {x, filled(n.g, x.extents(), n.opset < 10 ? x.element() : n.g.i1, 1)};
  Stream stream(n, x.extents());
  Tensor ratio = n.hasInput(1) ? toF32(floats(n.scalarInput(1))) : n.g.scalar(n.g.f32, 0.5);
  ratio = select(n.g.cast(n.scalarInput(2), n.g.i1), ratio, 0.0);
  Tensor keeps = lessEqual(ratio, stream.uniform());
  // A GPU's quotient by 1 need not be exact.
  Tensor scale = select(equal(ratio, 0.0), 1.0, 1.0 / (1.0 - ratio));
  return {select(keeps, floats(x) * n.g.cast(scale, x.element()), 0.0), keeps};
}

Rules rules() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", drawing(normal)},
      {"RandomNormalLike", drawing(normal)},
      {"RandomUniform", drawing(uniform)},
      {"RandomUniformLike", drawing(uniform)},
  };
}

const RuleTable table(rules);

} // namespace
} // namespace pumice::onnx
