// Checks that the entry points of a module can share their states, which they match by name.

#include "Queries.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Support/Diagnostics.h"

namespace pumice::graph {
namespace {

/// How one entry point uses a state.
struct Use {
  const EntryModule *entry;
  bool reads, writes, isCache;
  /// Such as "f32[1, 2, 0..2048, 64]", for a cache with room for 2048 rows.
  std::string type;
};

std::string describeType(Value tensor, bool grows) {
  SmallVector<std::string> sizes;
  for (const Extent &extent : extentsOf(tensor))
    sizes.push_back(extent.isFixed() ? std::to_string(extent.bound())
                                     : "0.." + std::to_string(extent.bound() + (grows ? 1 : 0)));
  return llvm::formatv("{0}[{1}]", elementTypeOf(tensor), llvm::join(sizes, ", "));
}

class StateChecker {
public:
  explicit StateChecker(ArrayRef<EntryModule> entries)
      : entries(entries), nowhere(UnknownLoc::get(entries[0].module.get().getContext())) {
    for (const EntryModule &entry : entries) {
      loadSymbols(*entry.module);
      func::FuncOp model = getModel(*entry.module);
      for (BlockArgument input : model.getArguments())
        if (findNext(input) && findOpenAxis(input))
          growing.insert(&entry);
      for (const auto &[name, output] : entry.options.state) {
        Value input = findInput(model, name);
        Value tensor = input ? input : findOutput(model, output)->get();
        uses[name].push_back({&entry, !!input, !output.empty(), findOpenAxis(tensor).has_value(),
                              describeType(tensor, growing.contains(&entry))});
      }
    }
  }

  LogicalResult run() const {
    for (const auto &[name, all] : uses)
      if (failed(checkRoles(name, all)) || failed(checkTypes(name, all)) ||
          failed(checkGrowth(name, all)))
        return failure();
    return success();
  }

private:
  LogicalResult checkRoles(StringRef name, ArrayRef<Use> all) const {
    if (llvm::none_of(all, std::mem_fn(&Use::reads))) {
      llvm::SetVector<StringRef> inputs;
      for (const EntryModule &entry : entries)
        inputs.insert_range(portNames(getModel(*entry.module).getArgAttrsAttr()));
      return emitError(nowhere) << "there is no input '" << name << "' to keep as state\n  "
                                << (entries.size() == 1
                                        ? "the model has '"
                                        : "name it in the state of the entry point that reads it; "
                                          "the inputs are '")
                                << llvm::join(inputs, "', '") << "'";
    }
    if (llvm::none_of(all, std::mem_fn(&Use::writes)))
      return emitError(nowhere) << "nothing writes the state '" << name << "'\n  in some entry "
                                << "point, pair it with the output that gives its next value";
    for (const Use &use : all)
      if (!use.reads && use.isCache)
        return emitUnsupported(nowhere)
               << "entry point '" << use.entry->name << "' only writes the state '" << name
               << "', but its size varies\n  fix the sizes, or take the state as an input too and "
               << "append to it";
    return success();
  }

  LogicalResult checkTypes(StringRef name, ArrayRef<Use> all) const {
    for (const Use &use : all.drop_front())
      if (use.type != all[0].type)
        return emitError(nowhere) << "the state '" << name << "' is " << all[0].type
                                  << " in entry point '" << all[0].entry->name << "', but "
                                  << use.type << " in '" << use.entry->name << "'\n  give it "
                                  << "one type and shape, or give the two states different names";
    return success();
  }

  /// All caches have one length, so an entry point that adds rows must add them to each.
  LogicalResult checkGrowth(StringRef name, ArrayRef<Use> all) const {
    for (const EntryModule *entry : growing) {
      auto appends = [&](const Use &use) { return use.entry == entry && use.writes; };
      if (all[0].isCache && llvm::none_of(all, appends))
        return emitUnsupported(nowhere)
               << "entry point '" << entry->name << "' appends to some caches, but not to '" << name
               << "'\n  all caches must grow alike, so give that state a fixed size";
    }
    return success();
  }

  ArrayRef<EntryModule> entries;
  Location nowhere;
  /// By the states' names.
  std::map<std::string, SmallVector<Use>> uses;
  /// The entry points that append to caches.
  llvm::SetVector<const EntryModule *> growing;
};

} // namespace

LogicalResult checkStates(ArrayRef<EntryModule> entries) { return StateChecker(entries).run(); }

} // namespace pumice::graph
