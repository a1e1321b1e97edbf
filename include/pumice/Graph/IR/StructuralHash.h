// The one way to tell whether two pieces of graph IR compute the same thing. It decides which
// groups share a kernel, which weights share memory, and which tuning records apply to a group.

#ifndef PUMICE_GRAPH_IR_STRUCTURALHASH_H
#define PUMICE_GRAPH_IR_STRUCTURALHASH_H

#include "pumice/Graph/IR/Graph.h"

namespace pumice::graph {

/// A 128-bit hash of the ops, types and attributes that are added to it.
///
/// It reads their fields, and not their text or their addresses, so it is the same in every process
/// and every release. Tuning files rely on that. These never affect it:
///
///  - locations, discardable attributes, and optional attributes that are absent;
///  - the names and numbers of symbols. They are renumbered in the order of their first use, so
///    `[s7, s2]` and `[s0, s1]` are equal if the symbols have the same ranges.
///
/// A large constant is identified by the name of its resource, so its bytes are never read.
class StructuralHash {
public:
  /// What else the caller wants to ignore.
  struct Options {
    /// Ignore the order of a block's ops, and any that are repeated or unused.
    bool ignoresOrder = false;
    /// Unless this is empty, ignore the attributes of ops that it does not name.
    ArrayRef<StringLiteral> onlyAttributes;
  };

  StructuralHash() = default;
  explicit StructuralHash(Options options) : options(options) {}

  void add(int64_t number) { words.push_back(number); }
  /// A type or an attribute may be null.
  void add(Type type);
  void add(Attribute attribute);
  /// Adds the body of a group or a weight. Its arguments are known only by their positions.
  void add(Block &body);

  /// The symbols that have been seen, in the order of their first use.
  ArrayRef<Index> getSymbols() const { return symbols.getArrayRef(); }

  /// The hash as a key for maps.
  Attribute toAttr(MLIRContext *context) const;
  /// Half of the hash, as 16 hexadecimal digits.
  std::string toHex() const;

private:
  void addBytes(StringRef bytes);
  void addList(ArrayRef<int64_t> numbers);
  void addMap(AffineMapAttr map);
  void addIndex(Index index);
  void addAttributesOf(Operation &op);

  Options options;
  /// Everything that has been added, in an encoding that has only one reading.
  SmallVector<int64_t, 256> words;
  llvm::SetVector<Index> symbols;
};

} // namespace pumice::graph

#endif // PUMICE_GRAPH_IR_STRUCTURALHASH_H
