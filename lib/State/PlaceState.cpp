// Gives each state one layout for all functions, and a matching one to what is written to it:
//
//   append %rows to %cache  ->  %rows has the cache's storage type and texels
//   carry %next to %state   ->  %next has the state's layout
//
// A tensor is copied first if its kernel cannot store that layout. So are rows that another op
// reads, because they will exist only in the cache.

#include "Queries.h"
#include "pumice/Graph/IR/Groups.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Graph/Placement/Placement.h"
#include "pumice/State/Passes.h"

namespace pumice {
namespace {

using namespace graph;

/// An append and a carry both have what they write first, and the state second.
OpOperand &writtenBy(Operation *writer) { return writer->getOpOperand(0); }
Value stateOf(Operation *writer) { return writer->getOperand(1); }

/// Copies what is written, unless the group that makes it can store it in the state's layout.
void giveOwnGroup(Operation *writer) {
  Value source = writtenBy(writer).get();
  auto mayRead = [&](Operation *user) {
    return user == writer || (isa<CarryOp>(writer) && isa<GroupOp>(user));
  };
  // A gated product stores half texels, which only a buffer of its own shape takes.
  auto group = source.getDefiningOp<GroupOp>();
  if (group && (isa<CarryOp>(writer) || !hasGate(group)) &&
      llvm::all_of(source.getUsers(), mayRead))
    return;
  OpBuilder builder(writer);
  writtenBy(writer).set(copyInGroup(builder, source));
}

/// The appends and carries of each state, by its name.
llvm::MapVector<StringRef, SmallVector<Operation *>> findWriters(ModuleOp module) {
  llvm::MapVector<StringRef, SmallVector<Operation *>> writers;
  for (func::FuncOp function : graphsOf(module))
    for (Operation &op : function.front())
      if (auto append = dyn_cast<AppendOp>(op); append ? !!append.getMap() : isa<CarryOp>(op))
        writers[stateOf(&op).getDefiningOp<StateOp>().getInput()].push_back(&op);
  return writers;
}

/// A state of fixed size stays in a buffer, which the runtime can copy and clear.
Layout fixedLayout(Value state, Type storage) {
  return Layout::packedAlong(shapeOf(state), storage, innermostAxis(shapeOf(state)));
}

Layout chooseLayout(ArrayRef<Operation *> writers, const CompileOptions &options) {
  auto types = llvm::map_to_vector(writers, [&](Operation *writer) {
    return storageType(writtenBy(writer).get(), options.precision);
  });
  Type storage = std::ranges::max(types, {}, &Type::getIntOrFloatBitWidth);
  Value state = stateOf(writers[0]);
  auto append = dyn_cast<AppendOp>(writers[0]);
  if (!append)
    return fixedLayout(state, storage);
  return place(Layout::packedAlong(shapeOf(state), storage, packedAxisOf(state, *append.getMap())),
               options);
}

/// Returns the layout for an append's rows. No memory ever has it: it only makes their kernel store
/// whole vec4s of the cache, in the cache's type.
Layout layoutOfRows(AppendOp append, const Layout &cache) {
  Value rows = append.getRows();
  auto same = dyn_cast<AffineDimExpr>(append.getMap()->getResult(cache.getContiguousAxis()));
  int64_t axis = same ? same.getPosition() : rankOf(rows) - 1;
  return Layout::packedAlong(shapeOf(rows), cache.getStorage(), axis).inScope(cache.getScope());
}

void applyLayouts(ModuleOp module, const llvm::StringMap<Layout> &layouts) {
  for (func::FuncOp function : graphsOf(module)) {
    for (StateOp state : function.getOps<StateOp>()) {
      auto chosen = layouts.find(state.getInput());
      (chosen != layouts.end() ? chosen->second : fixedLayout(state, elementTypeOf(state)))
          .applyTo(state);
    }
  }
  for (const auto &[name, writers] : findWriters(module)) {
    const Layout &layout = layouts.at(name);
    for (Operation *writer : writers) {
      auto append = dyn_cast<AppendOp>(writer);
      (append ? layoutOfRows(append, layout) : layout).applyTo(writtenBy(writer).get());
      if (append)
        layout.applyTo(append);
    }
  }
  // A state may be returned as it is, until assign-layouts copies it.
  for (func::FuncOp function : graphsOf(module))
    updateSignature(function);
}

} // namespace

LogicalResult placeState(ModuleOp module, const CompileOptions &options) {
  llvm::StringMap<Layout> layouts;
  for (const auto &[name, writers] : findWriters(module)) {
    llvm::for_each(writers, giveOwnGroup);
    layouts[name] = chooseLayout(writers, options);
  }
  applyLayouts(module, layouts);
  return success();
}

void graph::shareStateLayouts(ArrayRef<EntryModule> entries) {
  llvm::StringMap<Layout> layouts;
  for (const EntryModule &entry : entries) {
    for (const auto &[name, writers] : findWriters(*entry.module)) {
      Layout own = Layout::of(stateOf(writers[0]));
      Layout &widest = layouts.try_emplace(name, own).first->second;
      if (own.getElementBytes() > widest.getElementBytes())
        widest = own;
    }
  }
  for (const EntryModule &entry : entries) {
    loadSymbols(*entry.module);
    applyLayouts(*entry.module, layouts);
  }
}

} // namespace pumice
