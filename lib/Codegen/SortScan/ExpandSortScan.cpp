// Expands each sort_scan op into dispatches. For example, a scan of a long row becomes three:
//
//   sort_scan.scan add %x
//     ->  dispatch @scan_add(%x, dispatch @scan_add(dispatch @totals_add(%x)))

#include "Dispatcher.h"
#include "pumice/Codegen/Passes.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice {
namespace {

using namespace sort_scan;

Values expand(Dispatcher &dispatcher, graph::Builder &g, Operation *op,
              const CompileOptions &options) {
  if (auto recurrence = dyn_cast<RecurOp>(op))
    return {expandRecur(g, recurrence, dispatcher.getSymbols(), options)};
  Tensor input = g.wrap(op->getOperand(0));
  Extent count = extentsOf(op->getResult(0))[1];
  if (auto scan = dyn_cast<ScanOp>(op))
    return {expandScan(dispatcher, scan.getCombiner(), input)};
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
  for (func::FuncOp function : graph::graphsOf(module))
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
  return success();
}

} // namespace pumice
