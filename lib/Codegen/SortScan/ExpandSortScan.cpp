// Expands each sort_scan op into dispatches. For example, a scan of a long row becomes three:
//
//   sort_scan.scan add %x
//     ->  dispatch @scan_add(%x, dispatch @scan_add(dispatch @totals_add(%x)))

#include "Dispatcher.h"
#include "pumice/Codegen/Passes.h"
#include "pumice/Graph/Analysis/ResolveAccess.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice {
namespace {

using namespace sort_scan;

/// Returns the op that reads a count back from the end of a scan, as that of NonZero does.
graph::ReadSizeOp findReadOfLast(ScanOp scan) {
  Extents extents = extentsOf(scan);
  if (extents[0] != 1 || extents[2] != 1)
    return {};
  for (graph::ReadSizeOp read : scan->getBlock()->getOps<graph::ReadSizeOp>()) {
    if (rankOf(read.getScalar()) > 0 || graph::resolveSource(read.getScalar()) != scan)
      continue;
    IndexSpace space(scan.getContext());
    graph::ResolvedAccess last = graph::resolveAccess(read.getScalar(), {}, &space);
    auto isZero = [](const auto &padding) { return matchPattern(padding.fill, m_Zero()); };
    if (Extent(last.coordinates[1]) == extents[1] - 1 && llvm::all_of(last.paddings, isZero))
      return read;
  }
  return {};
}

/// The scan's last dispatch also stores a count that is read back, which saves a copy.
Value expand(Dispatcher &dispatcher, graph::Builder &g, ScanOp scan) {
  graph::ReadSizeOp read = findReadOfLast(scan);
  SmallVector<Tensor> results =
      expandScan(dispatcher, scan.getCombiner(), g.wrap(scan.getInput()), /*wantsLast=*/read);
  if (read)
    read.getScalarMutable().assign(results[1]);
  return results[0];
}

Values expand(Dispatcher &dispatcher, graph::Builder &g, Operation *op,
              const CompileOptions &options) {
  if (auto recurrence = dyn_cast<RecurOp>(op))
    return {expandRecur(g, recurrence, dispatcher.getSymbols(), options)};
  Tensor input = g.wrap(op->getOperand(0));
  Extent count = extentsOf(op->getResult(0))[1];
  if (auto scan = dyn_cast<ScanOp>(op))
    return {expand(dispatcher, g, scan)};
  if (auto combination = dyn_cast<CombineOp>(op))
    return {expandCombine(dispatcher, g, combination)};
  if (auto suppress = dyn_cast<SuppressOp>(op))
    return {expandSuppress(dispatcher, input, g.wrap(suppress.getLimits()),
                           g.wrap(suppress.getMost()))};
  if (isa<SearchOp>(op))
    return {expandSearch(dispatcher, input, count)};
  Sorted sorted = expandSort(dispatcher, input, count);
  return {sorted.keys, sorted.positions};
}

} // namespace

LogicalResult expandSortScan(ModuleOp module, const CompileOptions &options) {
  Dispatcher dispatcher(module, options);
  IRRewriter rewriter(module.getContext());
  for (func::FuncOp function : graph::graphsOf(module)) {
    for (Operation &op : llvm::make_early_inc_range(function.front())) {
      if (!isa<SortScanDialect>(op.getDialect()))
        continue;
      rewriter.setInsertionPoint(&op);
      graph::Builder g(rewriter, graph::originOf(&op));
      try {
        rewriter.replaceOp(&op, expand(dispatcher, g, &op, options));
      } catch (const graph::Refusal &refusal) {
        return emitUnsupported(op.getLoc()) << refusal.message;
      }
    }
    graph::eraseDeadOps(function);
  }
  return success();
}

} // namespace pumice
