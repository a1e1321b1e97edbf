// The kernel of a recurrent layer. It does the product with the recurrent weights and the cell for
// all directions, and for one time step or many. A dispatch that does not reach the end is
// repeated, and continues from the states that the one before it stored in the result.
//
// A workgroup has some hidden units of one direction, and a few rows of the batch. Neighbouring
// threads have neighbouring units, and the threads of one unit each take a slice of K.
//   1. Each thread loads its weights, if they fit its registers. The workgroup stages the hidden
//      state in shared memory.
//   2. In each step, a thread multiplies its slice for all the gates, and writes those sums to
//      shared memory as one vec4.
//   3. One thread for each unit and row, its owner, adds up the slices, evaluates the cell, and
//      stores the new states. It keeps them in registers, and stages the hidden state again.

#include "Dispatcher.h"
#include "pumice/Graph/Constants/Constants.h"
#include "pumice/Graph/IR/AttributeNames.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/Kernel/Functions.h"
#include "pumice/Kernel/Narrow.h"
#include "pumice/Schedule/Policies/Recurrence.h"

namespace pumice::sort_scan {
namespace {

using namespace kernel;
using schedule::RecurrenceSchedule;

/// A thread that stages more elements than this does so in a loop.
constexpr int64_t kMaxUnrolledLoads = 8;

Vals evaluateCell(kernel::Builder &k, Block &cell, ArrayRef<Val> arguments) {
  DenseMap<Value, Val> values;
  for (auto [argument, value] : llvm::zip_equal(cell.getArguments(), arguments))
    values[argument] = value;
  auto operandsOf = [&](Operation *op) {
    return Vals(llvm::map_range(op->getOperands(), [&](Value each) { return values.at(each); }));
  };
  for (Operation &op : cell.without_terminator()) {
    auto map = dyn_cast<graph::MapOp>(op);
    Val value = map ? exactly(applyMap(map.getFunction(), elementTypeOf(map.getInputs().back()),
                                       elementTypeOf(map), operandsOf(map)))
                    : k.constant(graph::literalOf(op.getResult(0)));
    values[op.getResult(0)] = value;
  }
  return operandsOf(cell.getTerminator());
}

struct RecurrenceGenerator {
  kernel::Builder &k;
  RecurOp op;
  const RecurrenceSchedule &schedule;
  /// The kernel's own variables, or constants. `repeat` counts the earlier dispatches.
  Extent length, batch, repeat;
  /// The workgroup's position along the batch, the directions and the units.
  Coordinates tile;
  Value inputs, weights, start, history;

  int64_t gates = op.countGates(), states = op.countStates(), hidden = shapeOf(history).back();
  Index thread = k.thread(), direction = tile[1], firstRow = tile[0] * schedule.rows;
  Index slice = thread.floorDiv(schedule.units), unitInGroup = thread % schedule.units;
  Index unit = k.clamp(tile[2] * schedule.units + unitInGroup, hidden);
  /// The row that this thread owns, if its slice is one of the first.
  Index rowInGroup = k.clamp(slice, schedule.rows), row = clampRow(firstRow + rowInGroup);
  Index firstStep = k.space.constant(0) + repeat * schedule.steps;
  Value staged = {}, partials = {};
  /// For each of the thread's pieces, two vec4s for each gate.
  SmallVector<Vals> resident = {};

  void run() {
    if (schedule.resident)
      for (int64_t piece : llvm::seq(schedule.pieces))
        resident.push_back(loadWeights(constant(piece)));
    Vals first, parameters;
    for (int64_t number : llvm::seq(shapeOf(start)[0])) {
      if (number < states)
        first.push_back(recall(number, row, unit));
      else
        parameters.push_back(k.load(start, {constant(number), direction, row, unit}));
    }
    if (schedule.slices > 1)
      partials =
          k.shared(VectorType::get(kComponents, k.f32), schedule.rows * schedule.countThreads());
    auto step = [&](Index number, const Vals &last) {
      return advance(timeOf(firstStep + number), last, parameters);
    };
    if (schedule.steps == 1) {
      step(constant(0), first);
      return;
    }
    stage();
    k.loop(constant(0) + length - firstStep, std::min(schedule.steps, length.bound()), first, step);
  }

  Index constant(int64_t value) const { return k.space.constant(value); }
  Index clampRow(Index index) { return k.clamp(index, batch.bound()); }

  Index timeOf(Index step) {
    auto forward = static_cast<int64_t>(op.getForward());
    Val backwards = k.emit(length) - 1 - k.emit(step);
    Val time =
        forward == 0 ? backwards : select(k.mask({{direction, forward}}), k.emit(step), backwards);
    return k.clamp(time, length.bound());
  }

  /// Loads a state as it was before this dispatch's first step.
  Val recall(int64_t state, Index ofRow, Index ofUnit) {
    Val initial = k.load(start, {constant(state), direction, ofRow, ofUnit});
    if (repeat == 0)
      return initial;
    Index previous = k.clamp(max(k.emit(firstStep) - 1, 0), length.bound());
    Val stored = k.load(history, {constant(state), timeOf(previous), direction, ofRow, ofUnit});
    return select(equal(k.emit(repeat), 0), initial, stored);
  }

  /// Like recall() for the hidden state, but gives 0 past the end of K.
  Val recallPadded(Index ofRowInGroup, Index alongK) {
    return select(k.mask({{alongK, hidden}}),
                  recall(0, clampRow(firstRow + ofRowInGroup), k.clamp(alongK, hidden)), 0);
  }

  void stage() {
    int64_t width = schedule.getPaddedK(), count = schedule.rows * width;
    int64_t share = ceilDiv(count, schedule.countThreads());
    staged = k.shared(k.f32, count);
    auto stageOne = [&](Index turn) {
      Index position = turn * schedule.countThreads() + thread, clamped = k.clamp(position, count);
      Val value = recallPadded(clamped.floorDiv(width), clamped % width);
      k.when(k.mask({{position, count}}), [&] { k.write(staged, clamped, value); });
    };
    if (share > kMaxUnrolledLoads)
      k.repeat(share, stageOne);
    else
      for (int64_t turn : llvm::seq(share))
        stageOne(constant(turn));
    k.barrier();
  }

  Vals loadWeights(Index piece) {
    Vals loaded;
    for (int64_t gate : llvm::seq(gates))
      for (int64_t offset : {int64_t{0}, kComponents})
        loaded.push_back(k.load(weights,
                                {direction, piece * schedule.slices + slice, constant(gate), unit,
                                 k.component() + offset},
                                graph::scalarAttr(k.f32, 0)));
    return loaded;
  }

  /// Adds the products of one piece to the sums, which are ordered by row and then by gate.
  Vals multiplyPiece(Index piece, ArrayRef<Val> loaded, Vals sums) {
    for (int64_t each : llvm::seq(schedule.rows)) {
      for (int64_t element : llvm::seq(kHalvesPerVector)) {
        Index alongK = (piece * schedule.slices + slice) * kHalvesPerVector + element;
        Val state = staged ? k.read(staged, alongK + each * schedule.getPaddedK())
                           : recallPadded(constant(each), alongK);
        for (int64_t gate : llvm::seq(gates)) {
          Val &sum = sums[each * gates + gate];
          sum = sum + state * loaded[gate * 2 + element / kComponents][element % kComponents];
        }
      }
    }
    return sums;
  }

  Vals multiply() {
    Vals sums(schedule.rows * gates, k.constant(k.f32, 0));
    if (!schedule.resident)
      return k.loop(schedule.pieces, sums, [&](Index piece, const Vals &current) {
        return multiplyPiece(piece, loadWeights(piece), current);
      });
    for (int64_t piece : llvm::seq(schedule.pieces))
      sums = multiplyPiece(constant(piece), resident[piece], sums);
    return sums;
  }

  /// Returns the sums of the owner's unit and row, over all slices.
  Vals addSlices() {
    Index first = rowInGroup * schedule.countThreads() + unitInGroup;
    Val total = k.read(partials, first);
    for (int64_t other : llvm::seq<int64_t>(1, schedule.slices))
      total = total + k.read(partials, first + other * schedule.units);
    return Vals(llvm::map_range(llvm::seq(gates), [&](int64_t gate) { return total[gate]; }));
  }

  /// Builds one time step, and returns the owner's new states.
  Vals advance(Index time, const Vals &last, ArrayRef<Val> parameters) {
    // These loads come first, so that the staging and the product hide their latency.
    Index inputRow = k.clamp(k.emit(time * batch + row), shapeOf(inputs)[0]);
    Vals arguments;
    for (int64_t gate : llvm::seq(gates))
      arguments.push_back(k.load(inputs, {inputRow, (direction * gates + gate) * hidden + unit}));
    if (schedule.staged && schedule.steps == 1)
      stage();

    Vals sums = multiply();
    if (partials)
      for (int64_t each : llvm::seq(schedule.rows))
        k.write(partials, thread + each * schedule.countThreads(),
                k.vector(kComponents, [&](int64_t gate) {
                  return sums[each * gates + std::min(gate, gates - 1)];
                }));
    if (partials || schedule.steps > 1)
      k.barrier();

    Val isOwner = k.mask({{slice, schedule.rows},
                          {firstRow + slice, batch},
                          {tile[2] * schedule.units + unitInGroup, hidden}});
    Vals next = k.when(isOwner, last, [&] {
      arguments.append(partials ? addSlices() : sums);
      arguments.append(last);
      arguments.append(parameters.begin(), parameters.end());
      arguments.push_back(k.emitWord(time).convert<arith::SIToFPOp>(k.f32));
      Vals values = evaluateCell(k, op.getCell().front(), arguments);
      for (int64_t state : llvm::seq(states))
        k.store(history, {constant(state), time, direction, row, unit}, values[state]);
      if (schedule.steps > 1)
        k.write(staged, unit, values[0]);
      return values;
    });
    if (schedule.steps > 1)
      k.barrier();
    return next;
  }
};

/// Orders the weights as [direction, piece, gate, unit, 8], so that neighbouring threads read
/// adjacent memory.
Tensor packWeights(Tensor weights, const schedule::RecurrenceProblem &problem) {
  graph::Builder &g = weights.getBuilder();
  int64_t pieces = problem.countPieces();
  Tensor padded = g.pad(weights, {0, 0, 0}, {0, 0, pieces * kHalvesPerVector - problem.hidden},
                        graph::scalarAttr(weights.element(), 0));
  return g.transpose(g.reshape(padded, {weights.extent(0), problem.gates, problem.hidden, pieces,
                                        kHalvesPerVector}),
                     {0, 3, 1, 2, 4});
}

/// Only constants are rounded to f16, because their range is known.
Type storageOfWeights(RecurOp op, Precision precision) {
  Value weights = op.getWeights();
  Type stored = graph::storageType(elementTypeOf(weights), precision);
  bool isRounded = stored.isF16() && graph::isConstant(weights) && !graph::keepsFp32(op) &&
                   !graph::overflowsHalf(weights) && !graph::underflowsHalf(weights);
  return isRounded ? stored : elementTypeOf(weights);
}

MemRefType argumentFor(Type tensor, Type storage) {
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor).getShape();
  return MemRefType::get(shape, getElementTypeOrSelf(tensor), AffineMap(),
                         Layout::dense(shape, storage).toAttr());
}

/// Returns the arithmetic operations of one dispatch, and the least bytes that it moves.
Extents costOf(RecurOp op, const Extent &steps, int64_t weightBytes) {
  Extent cells = extentsOf(op.getStart()).part(1).count() * steps;
  int64_t gates = op.countGates(), hidden = shapeOf(op.getStart()).back();
  auto cellOps = static_cast<int64_t>(llvm::range_size(op.getCell().getOps<graph::MapOp>()));
  return {cells * (2 * gates * hidden + cellOps),
          cells * ((gates + op.countStates()) * static_cast<int64_t>(sizeof(float))) +
              sizeOf(op.getWeights()) * weightBytes};
}

} // namespace

Tensor expandRecur(graph::Builder &g, RecurOp op, SymbolTable &symbols,
                   const CompileOptions &options) {
  MLIRContext *context = g.getContext();
  Extents extents = extentsOf(op.getResult());
  Extent length = extents[1], directions = extents[2], batch = extents[3];
  Type storage = storageOfWeights(op, options.precision);
  schedule::RecurrenceProblem problem{length.bound(), batch.bound(), op.countGates(),
                                      extents[4].bound(), graph::elementBytes(storage)};
  RecurrenceSchedule schedule = schedule::chooseRecurrence(problem, options.target);
  Values operands = {op.getInputs(), packWeights(g.wrap(op.getWeights()), problem), op.getStart()};

  // The dispatch gives each size that varies to a variable of the kernel.
  Extents sizes;
  Coordinates variables;
  auto pass = [&](const Extent &size) {
    if (size.isFixed())
      return size;
    sizes.push_back(size);
    Extent own = graph::addVariable(context, {0, size.bound()});
    variables.push_back(own.toIndex(context));
    return own;
  };
  Extent repeats = ceilDiv(length, schedule.steps), ownLength = pass(length),
         ownBatch = pass(batch);
  bool isRepeated = repeats.bound() > 1;
  Extent ownRepeat = isRepeated ? pass(graph::addVariable(context, {0, repeats.bound()})) : 0;

  auto function = func::FuncOp::create(
      g.getLocation(), "recurrence",
      FunctionType::get(
          context,
          {argumentFor(operands[0].getType(), g.f32), argumentFor(operands[1].getType(), storage),
           argumentFor(operands[2].getType(), g.f32), argumentFor(op.getType(), g.f32)},
          {}));
  symbols.insert(function, symbols.lookup("main")->getIterator());
  function->setAttr(graph::kSchedule, StringAttr::get(context, schedule.str()));
  OpBuilder builder = OpBuilder::atBlockEnd(function.addEntryBlock());
  kernel::Builder k(builder, function, variables);
  Extents grid = {ceilDiv(ownBatch, schedule.rows), directions,
                  ceilDiv(problem.hidden, schedule.units)};
  k.launch(schedule.countThreads(), grid.count(), 0, options.target.limits->workgroupCount,
           [&](Index id) {
             ValueRange arguments = function.getArguments();
             RecurrenceGenerator{k,
                                 op,
                                 schedule,
                                 ownLength,
                                 ownBatch,
                                 ownRepeat,
                                 k.delinearize(id, grid),
                                 arguments[0],
                                 arguments[1],
                                 arguments[2],
                                 arguments[3]}
                 .run();
           });
  k.create<func::ReturnOp>();

  // The dispatches of a long sequence share its steps evenly, as far as reports are concerned.
  Extent steps = schedule.steps == 1 ? Extent(1) : ceilDiv(length, repeats);
  auto dispatch = g.getRewriter().create<graph::DispatchOp>(
      g.getLocation(), TypeRange(op.getType()), function.getName(), operands,
      sizes.empty() ? AffineMapAttr() : graph::toAttr(sizes, context),
      graph::toAttr(costOf(op, steps, problem.weightBytes), context), ArrayAttr());
  if (isRepeated)
    dispatch->setAttr(graph::kRepeats, graph::toAttr({repeats}, context));
  return g.wrap(dispatch.getResult(0));
}

} // namespace pumice::sort_scan
