// Checks that the entry points of a module can share their states, which they match by name, and
// records what they settle together: which dimensions are one, and which caches are rings.

#include "Queries.h"
#include "pumice/Graph/Indices/Symbols.h"
#include "pumice/Support/Diagnostics.h"

#include "llvm/ADT/IntEqClasses.h"

namespace pumice::graph {
namespace {

/// How one entry point uses a state.
struct Use {
  const EntryModule *entry;
  bool reads, writes, appends;
  /// Such as "f32[1, 2, 0..2048, 64]", for a cache with room for 2048 rows.
  std::string type;
  StateFacts facts;
};

std::string describeType(Type element, const StateFacts &facts) {
  SmallVector<std::string> sizes;
  for (auto [extent, capacity] : llvm::zip_equal(facts.extents, facts.capacities))
    sizes.push_back(capacity > 0       ? "0.." + std::to_string(capacity)
                    : extent.isFixed() ? std::to_string(extent.bound())
                                       : "1.." + std::to_string(extent.bound()));
  return llvm::formatv("{0}[{1}]", element, llvm::join(sizes, ", "));
}

SmallVector<func::FuncOp> versionsOf(const EntryModule &entry) {
  return joined<SmallVector<func::FuncOp>>(specializationsOf(*entry.module),
                                           getModel(*entry.module));
}

class StateChecker {
public:
  explicit StateChecker(ArrayRef<EntryModule> entries)
      : entries(entries), nowhere(UnknownLoc::get(entries[0].module.get().getContext())) {
    for (const EntryModule &entry : entries) {
      loadSymbols(*entry.module);
      func::FuncOp model = getModel(*entry.module);
      for (const auto &[name, output] : entry.options.state) {
        BlockArgument input = findInput(model, name);
        Value tensor = input ? input : findOutput(model, output)->get();
        StateFacts facts{.extents = extentsOf(tensor),
                         .capacities = input ? capacitiesOf(input) : Shape(rankOf(tensor), 0)};
        uses[name].push_back({&entry, !!input, !output.empty(),
                              input && !findAppended(input).empty(),
                              describeType(elementTypeOf(tensor), facts), facts});
      }
    }
  }

  LogicalResult run() {
    for (const auto &[name, all] : uses)
      if (failed(checkRoles(name, all)) || failed(checkTypes(name, all)))
        return failure();
    numberDimensions();
    for (const auto &[name, all] : uses)
      if (failed(checkGrowth(name, all)))
        return failure();
    for (auto &[name, all] : uses) {
      findRing(name, all);
      for (const Use &use : all)
        for (func::FuncOp function : versionsOf(*use.entry))
          use.facts.record(function, name);
    }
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
      if (!use.reads && !use.facts.extents.areFixed())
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

  /// Two axes have one counter if any entry point gives them the same dimension.
  void numberDimensions() {
    llvm::IntEqClasses classes;
    DenseMap<std::pair<const EntryModule *, Index>, unsigned> firsts;
    unsigned count = 0;
    for (auto &[name, all] : uses) {
      unsigned start = count;
      classes.grow(count += all[0].facts.extents.size());
      for (Use &use : all) {
        for (auto [axis, extent] : llvm::enumerate(use.facts.extents)) {
          use.facts.counters.push_back(extent.isFixed() ? -1 : static_cast<int64_t>(start + axis));
          std::pair key(use.entry, extent.toIndex(nowhere.getContext()));
          if (!extent.isFixed())
            classes.join(start + axis, firsts.try_emplace(key, start + axis).first->second);
        }
      }
    }
    for (auto &[name, all] : uses)
      for (Use &use : all)
        for (int64_t &counter : use.facts.counters)
          counter = counter < 0 ? counter : static_cast<int64_t>(classes.findLeader(counter));
  }

  /// An entry point that changes a length must write all states that have it, by one dimension.
  LogicalResult checkGrowth(StringRef name, ArrayRef<Use> all) const {
    for (auto [axis, capacity] : llvm::enumerate(all[0].facts.capacities)) {
      for (const auto &[peer, others] : uses) {
        for (const Use &other : others) {
          const int64_t *same = llvm::find(other.facts.counters, all[0].facts.counters[axis]);
          if (capacity == 0 || !other.writes || same == other.facts.counters.end())
            continue;
          auto growsAlike = [&](const Use &use) {
            return use.entry == other.entry && use.writes &&
                   use.facts.extents[axis] ==
                       other.facts.extents[same - other.facts.counters.begin()];
          };
          if (llvm::none_of(all, growsAlike))
            return emitUnsupported(nowhere)
                   << "entry point '" << other.entry->name << "' appends to '" << peer
                   << "', but not to '" << name << "', which has the same length\n  append to both "
                   << "by one Dim, or give them different Dims in every entry point";
        }
      }
    }
    auto replaces = [](const Use &use) { return use.writes && !use.appends; };
    if (llvm::any_of(all, std::mem_fn(&Use::appends)) && llvm::any_of(all, replaces))
      return emitUnsupported(nowhere)
             << "one entry point appends to the state '" << name << "', and another replaces it\n"
             << "  make each next value a Concat of the input and the new rows";
    return success();
  }

  /// Makes the state a ring, if all its readers keep to a window and that saves memory.
  static void findRing(StringRef name, MutableArrayRef<Use> all) {
    if (llvm::none_of(all, std::mem_fn(&Use::appends)))
      return;
    int64_t window = 0, added = 0;
    for (const Use &use : all) {
      loadSymbols(*use.entry->module);
      for (func::FuncOp function : versionsOf(*use.entry)) {
        BlockArgument cache = findInput(function, name);
        std::optional<int64_t> own = findWindow(cache);
        if (!own)
          return;
        window = std::max(window, *own);
        int64_t axis = *findLengthAxis(cache);
        OpOperand *next = findNext(cache);
        Interval growth =
            next ? (extentsOf(next->get())[axis] - extentsOf(cache)[axis]).range() : Interval();
        // The runtime counts on a run that adds one row to write no other.
        if (growth.min <= 1 && growth.max > 1 && specializationsOf(*use.entry->module).empty())
          return;
        added = std::max(added, growth.max);
      }
    }
    // A cache that nothing reads is kept for the user.
    if (window == 0 || window + added >= *llvm::max_element(all[0].facts.capacities))
      return;
    for (Use &use : all) {
      use.facts.window = window;
      use.facts.ringRows = window + added;
    }
  }

  ArrayRef<EntryModule> entries;
  Location nowhere;
  /// By the states' names.
  std::map<std::string, std::vector<Use>> uses;
};

} // namespace

StateFacts StateFacts::of(func::FuncOp function, StringRef name) {
  auto all = function->getAttrOfType<DictionaryAttr>(kStates);
  auto own = all ? all.getAs<DictionaryAttr>(name) : nullptr;
  if (!own)
    return {};
  auto list = [&](StringRef key) { return Shape(own.getAs<DenseI64ArrayAttr>(key).asArrayRef()); };
  return {extentsOf(own.getAs<AffineMapAttr>("extents").getValue()), list("counters"),
          list("capacities"), list("ring")[0], list("ring")[1]};
}

void StateFacts::record(func::FuncOp function, StringRef name) const {
  mlir::Builder b(function.getContext());
  NamedAttrList all(function->getAttrOfType<DictionaryAttr>(kStates));
  all.set(name, b.getDictionaryAttr({{"extents", toAttr(extents, b.getContext())},
                                     {"counters", b.getDenseI64ArrayAttr(counters)},
                                     {"capacities", b.getDenseI64ArrayAttr(capacities)},
                                     {"ring", b.getDenseI64ArrayAttr({ringRows, window})}}));
  function->setAttr(kStates, all.getDictionary(b.getContext()));
}

LogicalResult checkStates(ArrayRef<EntryModule> entries) { return StateChecker(entries).run(); }

} // namespace pumice::graph
