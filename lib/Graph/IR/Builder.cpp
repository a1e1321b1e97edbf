#include "pumice/Graph/IR/Builder.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/Quantization.h"
#include "pumice/Graph/Indices/Messages.h"
#include "pumice/Graph/Indices/SizeFacts.h"
#include "pumice/Graph/Indices/Symbols.h"

#include "llvm/Support/SaveAndRestore.h"

namespace pumice::graph {
namespace {

/// A concatenation of more tensors is nested, so that fusion can cut it to fit a kernel's bindings.
constexpr size_t kMaxConcatInputs = 3;
/// A length with more symbols than this gets a symbol of its own.
constexpr size_t kMaxSizeTerms = 4;

Extents slidingExtents(Value input, const Extent &channels, const Window &window) {
  return joined(extentsOf(input)[0], channels, window.result);
}

/// Returns the extent to which two others broadcast, of which either may be 1. It is the larger,
/// unless the other is 0.
Extent joinStretching(const Extent &a, const Extent &b) {
  Extent larger = max(a, b), smaller = min(a, b);
  return smaller.range().min > 0 ? larger : min(larger, min(max(smaller, 0), 1) * larger.bound());
}

} // namespace

void checkExtents(const Extents &extents) {
  uint64_t elements = 1;
  for (int64_t bound : extents.bounds()) {
    if (bound < 0)
      throw Refusal{"the shape " + extents.str() + " has a negative extent"};
    elements = llvm::SaturatingMultiply<uint64_t>(elements, std::max<int64_t>(bound, 1));
  }
  if (elements > kMaxElements)
    throw Refusal{"a tensor of the shape " + toString(extents.bounds()) + " has more than " +
                      std::to_string(kMaxElements) + " elements",
                  /*unsupported=*/true};
}

template <typename Op, typename... Arguments>
Tensor Builder::create(const Extents &extents, Type type, Arguments &&...arguments) {
  checkExtents(extents);
  for (const Extent &extent : extents)
    if (extent.range().min < 0)
      require(isLess(-1, extent), "the shape " + shown(extents) + " has a negative extent");
  auto op =
      origin.create<Op>(rewriter, tensorType(extents, type), std::forward<Arguments>(arguments)...);
  std::string complaint;
  {
    ScopedDiagnosticHandler handler(getContext(), [&](Diagnostic &diagnostic) {
      complaint = diagnostic.str();
      return success();
    });
    if (succeeded(op.verify()))
      return wrap(foldIfConstant(rewriter, op));
  }
  rewriter.eraseOp(op);
  throw Refusal{complaint};
}

Extent Builder::unify(const Extent &a, const Extent &b, const Twine &message) {
  if (a == b)
    return a;
  require(isEqual(a, b), message);
  return b.isFixed() || (!a.isFixed() && b.bound() < a.bound()) ? b : a;
}

Extents Builder::broadcastExtents(const Extents &a, const Extents &b) {
  Extents extents = a.size() < b.size() ? b : a;
  for (auto [extent, x, y] :
       llvm::zip(llvm::reverse(extents), llvm::reverse(a), llvm::reverse(b))) {
    if (x == 1 || y == 1 || x == y) {
      extent = x == 1 ? y : x;
      continue;
    }
    std::string misfit = "the shapes " + shown(a) + " and " + shown(b) + " do not broadcast";
    bool isFree = facts && !facts->followsCache(x) && !facts->followsCache(y);
    bool stretchesX = isFree && facts->mayStretch(x, y);
    bool stretchesY = isFree && facts->mayStretch(y, x);
    if (!stretchesX && !stretchesY) {
      extent = unify(x, y, misfit);
      continue;
    }
    require(max(isEqual(x, y), max(stretchesX ? isEqual(x, 1) : 0, stretchesY ? isEqual(y, 1) : 0)),
            misfit);
    extent = stretchesX && stretchesY ? joinStretching(x, y) : stretchesX ? y : x;
  }
  return extents;
}

Value Builder::conform(Value input, const Extents &extents) {
  Extents own = extentsOf(input);
  Coordinates at = axes(rankOf(input));
  for (auto [extent, coordinate, wanted] :
       llvm::zip(llvm::reverse(own), llvm::reverse(at), llvm::reverse(extents))) {
    if (extent == 1)
      continue;
    // In a run in which the axis has one element, each coordinate is multiplied by 0.
    if (facts && facts->mayStretch(extent, wanted))
      coordinate = coordinate * isLess(1, extent);
    extent = wanted;
  }
  return view(input, own, at);
}

Tensor Builder::constant(ElementsAttr value) {
  return wrap(rewriter.create<ConstantOp>(getLocation(), value));
}

Tensor Builder::scalar(TypedAttr value) {
  return constant(DenseElementsAttr::get(RankedTensorType::get({}, value.getType()), value));
}

Tensor Builder::integers(const Extents &values) {
  if (values.areFixed())
    return constant(rewriter.getI64TensorAttr(values.bounds()));
  return create<IndexOp>({std::ssize(values)}, i64, toAttr(values, getContext()));
}

Tensor Builder::integer(const Extent &value) { return reshape(integers({value}), {}); }

Tensor Builder::index(const Extents &extents, Index element, Type type) {
  return create<IndexOp>(extents, type, toMap(std::ssize(extents), element, getContext()));
}

Tensor Builder::map(Function function, ArrayRef<Value> inputs) {
  Extents extents;
  for (Value input : inputs)
    extents = broadcastExtents(extents, extentsOf(input));
  Values operands = llvm::map_to_vector(inputs, [&](Value in) { return conform(in, extents); });
  return create<MapOp>(extents, isComparison(function) ? i1 : elementTypeOf(inputs.back()),
                       function, operands);
}

Tensor Builder::map(Function function, ArrayRef<Value> inputs, Type type) {
  if (function == Function::Cast || function == Function::Bitcast)
    return elementTypeOf(inputs[0]) == type
               ? wrap(inputs[0])
               : create<MapOp>(extentsOf(inputs[0]), type, function, inputs[0]);
  if (arityOf(function) != 2)
    return map(function, inputs);
  Tensor result = wrap(inputs[0]);
  for (Value input : inputs.drop_front())
    result = map(function, {result, input});
  return result;
}

Tensor Builder::cast(Value input, Type type) { return map(Function::Cast, input, type); }

Tensor Builder::bitcast(Value input, Type type) { return map(Function::Bitcast, input, type); }

static DenseI64ArrayAttr levelsOf(const Coding &coding, mlir::Builder &b) {
  return coding.levels.empty() ? nullptr : b.getDenseI64ArrayAttr(coding.levels);
}

Tensor Builder::quantize(Value values, Value scales, Value zeros, const Coding &coding) {
  Extents words = extentsOf(values);
  words[coding.axis] = ceilDiv(words[coding.axis], kWordBits / coding.bits);
  return create<QuantizeOp>(words, i32, values, scales, zeros, coding.bits, coding.axis,
                            coding.groups, levelsOf(coding, rewriter), IntegerAttr());
}

Tensor Builder::dequantize(Value words, Value scales, Value zeros, const Coding &coding,
                           const Extents &extents, Type type) {
  return create<DequantizeOp>(extents, type, words, scales, zeros, coding.bits, coding.axis,
                              coding.groups, levelsOf(coding, rewriter),
                              coding.nested ? rewriter.getI64IntegerAttr(coding.nested) : nullptr,
                              coding.hasOffsets);
}

Tensor Builder::reshape(Value input, const Extents &extents) {
  checkExtents(extents);
  if (Extents own = extentsOf(input); own.count() != extents.count())
    require(isEqual(own.count(), extents.count()),
            "cannot give " + shown(own) + " the shape " + shown(extents));
  if (auto inner = input.getDefiningOp<ReshapeOp>())
    input = inner.getInput();
  if (extentsOf(input) == extents)
    return wrap(input);
  return create<ReshapeOp>(extents, elementTypeOf(input), input);
}

Tensor Builder::broadcast(Value input, const Extents &extents) {
  Extents result = broadcastExtents(extentsOf(input), extents);
  input = conform(input, result);
  if (extentsOf(input) == result)
    return wrap(input);
  return create<BroadcastOp>(result, elementTypeOf(input), input);
}

Tensor Builder::transpose(Value input, ArrayRef<int64_t> order) {
  if (llvm::equal(order, llvm::seq(rankOf(input))))
    return wrap(input);
  return create<TransposeOp>(applyPermutation(extentsOf(input), order), elementTypeOf(input), input,
                             order);
}

Tensor Builder::view(Value input, const Extents &extents, ArrayRef<Index> coordinates,
                     TypedAttr fill) {
  if (extentsOf(input) == extents && coordinates.equals(axes(rankOf(input))))
    return wrap(input);
  return create<ViewOp>(extents, elementTypeOf(input), input,
                        toMap(std::ssize(extents), coordinates, getContext()), fill);
}

Tensor Builder::slice(Value input, int64_t axis, const Extent &start, const Extent &length,
                      int64_t step) {
  Coordinates coordinates = axes(rankOf(input));
  coordinates[axis] = coordinates[axis] * step + start;
  return view(input, extentsOf(input).with(axis, length), coordinates);
}

Tensor Builder::splitAxis(Value input, int64_t axis, const Extent &length, TypedAttr fill) {
  Extents extents = extentsOf(input).with(axis, length);
  extents.insert(extents.begin() + axis, ceilDiv(extentsOf(input)[axis], length));
  Coordinates at = axes(std::ssize(extents));
  at[axis + 1] = at[axis] * length + at[axis + 1];
  at.erase(at.begin() + axis);
  return view(input, extents, at, fill);
}

Tensor Builder::pad(Value input, const Extents &before, const Extents &after, TypedAttr fill) {
  Extents extents = extentsOf(input);
  Coordinates coordinates = axes(rankOf(input));
  for (auto [extent, coordinate, first, last] :
       llvm::zip_equal(extents, coordinates, before, after)) {
    extent = first + extent + last;
    coordinate = coordinate - first;
  }
  return view(input, extents, coordinates, fill);
}

Tensor Builder::concat(ArrayRef<Value> inputs, int64_t axis) {
  if (inputs.size() == 1)
    return wrap(inputs[0]);
  if (inputs.size() > kMaxConcatInputs) {
    size_t half = inputs.size() / 2;
    return concat({concat(inputs.take_front(half), axis), concat(inputs.drop_front(half), axis)},
                  axis);
  }
  Extents first = extentsOf(inputs[0]), extents = first;
  for (Value input : inputs.drop_front()) {
    Extents own = extentsOf(input);
    std::string misfit = "the shapes " + shown(first) + " and " + shown(own) +
                         " differ along more than axis " + std::to_string(axis);
    require(own.size() == extents.size(), misfit);
    for (int64_t each : llvm::seq(std::ssize(own)))
      extents[each] =
          each == axis ? extents[each] + own[each] : unify(extents[each], own[each], misfit);
  }
  Values operands = llvm::map_to_vector(inputs, [&](Value input) -> Value {
    return view(input, extents.with(axis, extentsOf(input)[axis]), axes(rankOf(input)));
  });
  Tensor whole = create<ConcatOp>(extents, elementTypeOf(inputs[0]), operands, axis);
  // Every thread of its readers would load all the terms of a long sum. The host evaluates a
  // maximum, so they get that as one size.
  llvm::SetVector<Index> terms;
  collectSymbols(toAttr({extents[axis]}, getContext()), terms);
  if (terms.size() <= kMaxSizeTerms)
    return whole;
  Index zero = getAffineConstantExpr(0, getContext());
  extents[axis] =
      findExtreme(extents[axis].toIndex(getContext()), zero, /*isMax=*/true, extents[axis].range());
  return view(whole, extents, axes(whole.rank()));
}

Tensor Builder::gather(Value input, const Extents &extents, ArrayRef<Position> positions) {
  // The result's extents are given, so only a fixed 1 of the indices broadcasts.
  llvm::SaveAndRestore<SizeFacts *> exact(facts, nullptr);
  Coordinates coordinates(positions.size(), getAffineConstantExpr(0, getContext()));
  Values indices;
  Shape gathered;
  for (auto [axis, position, extent] : llvm::enumerate(positions, extentsOf(input))) {
    if (const auto *index = std::get_if<Index>(&position)) {
      coordinates[axis] = *index;
      continue;
    }
    Value tensor = std::get<Value>(position);
    if (std::optional<Extents> only = sizeOf(tensor) == 1 ? sizesOf(tensor) : std::nullopt) {
      // The host knows the one position, so it is a coordinate like any other.
      Extent at = min(max(only->front(), -kMaxElements), kMaxElements);
      coordinates[axis] = coordinates[axis] + (at + isLess(at, 0) * extent);
    } else {
      // This refuses indices that do not broadcast.
      broadcastExtents(extentsOf(tensor), extents);
      indices.push_back(conform(tensor, extents));
      gathered.push_back(static_cast<int64_t>(axis));
    }
  }
  if (indices.empty())
    return view(input, extents, coordinates);
  return create<GatherOp>(extents, elementTypeOf(input), input,
                          toMap(std::ssize(extents), coordinates, getContext()), indices, gathered);
}

Tensor Builder::take(Value input, Value indices, int64_t axis) {
  Extents own = extentsOf(input), aligned = extentsOf(indices);
  Extents extents = joined(own.part(0, axis), aligned, own.part(axis + 1));
  aligned.append(own.size() - axis - 1, 1);

  Coordinates all = axes(std::ssize(extents));
  SmallVector<Position> positions(all.begin(), all.begin() + axis);
  positions.emplace_back(reshape(indices, aligned));
  positions.append(all.begin() + axis + rankOf(indices), all.end());
  return gather(input, extents, positions);
}

Tensor Builder::reduce(Function combiner, Value input, ArrayRef<int64_t> axes) {
  Extents extents = extentsOf(input);
  Shape reduced;
  for (int64_t axis : llvm::seq(rankOf(input))) {
    if (llvm::is_contained(axes, axis) && extents[axis] != 1) {
      reduced.push_back(axis);
      extents[axis] = 1;
    }
  }
  if (reduced.empty())
    return wrap(input);
  return create<ReduceOp>(extents, elementTypeOf(input), combiner, input, reduced);
}

Tensor Builder::pool(Function combiner, Value input, const Window &window) {
  return create<PoolOp>(slidingExtents(input, extentsOf(input)[1], window), elementTypeOf(input),
                        combiner, input, window.extents, window.strides, window.dilations,
                        window.before);
}

Tensor Builder::conv(Value input, Value filter, const Window &window) {
  if (!extentsOf(input)[1].isFixed() || !extentsOf(filter).areFixed())
    throw Refusal{"with channels or a filter whose size varies", /*unsupported=*/true};
  return create<ConvOp>(slidingExtents(input, shapeOf(filter)[0], window), elementTypeOf(input),
                        input, filter, window.strides, window.dilations, window.before);
}

Tensor Builder::matmul(Value lhs, Value rhs) {
  Extents a = extentsOf(lhs), b = extentsOf(rhs);
  Extent rows = a.end()[-2], columns = b.back();
  Extent depth = unify(a.back(), b.end()[-2],
                       "the matrices " + shown(a) + " and " + shown(b) + " cannot be multiplied");
  Extents batch = broadcastExtents(a.part(0, a.size() - 2), b.part(0, b.size() - 2));
  // The depth is settled first, because it never broadcasts.
  a.back() = b.end()[-2] = depth;
  lhs = conform(view(lhs, a, axes(rankOf(lhs))), joined(batch, rows, depth));
  rhs = conform(view(rhs, b, axes(rankOf(rhs))), joined(batch, depth, columns));
  return create<MatMulOp>(joined(batch, rows, columns), elementTypeOf(lhs), lhs, rhs);
}

Tensor apply(Function function, ArrayRef<Operand> operands) {
  auto isTensor = [](const Operand &operand) { return std::holds_alternative<Tensor>(operand); };
  auto like = std::get<Tensor>(*llvm::find_if(llvm::reverse(operands), isTensor));
  Builder &builder = like.getBuilder();
  SmallVector<Value> inputs;
  for (const Operand &operand : operands)
    inputs.push_back(isTensor(operand)
                         ? std::get<Tensor>(operand)
                         : builder.scalar(elementTypeOf(like), std::get<double>(operand)));
  return builder.map(function, inputs);
}

} // namespace pumice::graph
