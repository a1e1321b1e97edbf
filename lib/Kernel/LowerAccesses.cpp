// Lowers loads and stores at a tensor's logical coordinates to buffer and image accesses:
//
//   kernel.load %t[0, %c * 4 + %component, %y, %x]
//     ->  kernel.buffer_load %t[%y * 896 + %x * 16 + %c]
//     or  kernel.texture2d_load %t[%x * 16 + %c, %y, 0]
//
// 1. The tensor's layout maps the coordinates to a vec4 or texel, and a component within it.
// 2. If the simplifier proves that the four components are exactly one vec4 or texel, they are
//    accessed together. Otherwise each is accessed on its own.
// 3. Unless it is provably in range, a load is clamped, and masked if it has a fill. A store is
//    guarded.
// 4. Elements are converted between their storage and arithmetic types. Buffers are always accessed
//    as 32-bit words, so no device needs 8- or 16-bit storage.

#include "Sampling.h"
#include "pumice/Kernel/Narrow.h"
#include "pumice/Kernel/Passes.h"
#include "pumice/Target/Preferences.h"
#include "pumice/Target/Workarounds.h"

namespace pumice {
namespace {

using namespace kernel;

/// The stores of narrow vec4s at even positions, by block, buffer and position.
using EvenStores = DenseMap<std::tuple<Block *, Value, Index>, BufferStoreOp>;

/// Lowers the accesses to one of a kernel's tensors.
class AccessLowering {
public:
  AccessLowering(kernel::Builder &k, Sampler &sampler, EvenStores &evenStores, const Target &target,
                 Value tensor)
      : k(k), sampler(sampler), evenStores(evenStores), target(target), tensor(tensor),
        layout(Layout::of(tensor)), storage(layout.getStorage()),
        bits(static_cast<int>(layout.getElementBytes()) * 8) {}

  Val load(ArrayRef<Index> coordinates, TypedAttr fill) {
    auto real = dyn_cast_if_present<FloatAttr>(fill);
    if (Val value = real && real.getValue().isPosZero() ? loadOrZero(coordinates) : Val())
      return value;
    Val value = load(coordinates);
    return fill ? select(k.mask(boundsOf(coordinates, shapeOf(tensor))), value, k.constant(fill))
                : value;
  }

  Val load(ArrayRef<Index> coordinates) {
    Layout::Address address = layout.addressOf(k.space, coordinates);
    if (isWholeVector(address))
      return loadVector(address.texel);
    if (dependsOn(coordinates, k.component()))
      return k.vector(kComponents, [&](int64_t component) {
        return load(k.atComponent(coordinates, component));
      });
    // Load the whole vec4. hoist-and-merge later merges this with the loads of its other
    // components.
    if (std::optional<int64_t> component = constantOf(address.component))
      return loadVector(address.texel)[*component];
    if (!layout.isImage() && bits == 32)
      return k.read(
          tensor,
          k.clamp(layout.offsetOf(k.space, coordinates), layout.getTexelCount() * kComponents),
          arithmeticType(storage));
    if (!layout.isImage() && bits < 32)
      return loadNarrowElement(layout.offsetOf(k.space, coordinates));
    Val texel = loadVector(address.texel);
    return k.make<vector::ExtractOp>(texel, OpFoldResult(k.emit(address.component)));
  }

  /// Fails if the store covers only part of a texel, or only part of a word of a buffer.
  LogicalResult store(ArrayRef<Index> coordinates, Val value) {
    ArrayRef<int64_t> shape = shapeOf(tensor);
    Val inside = k.mask(boundsOf(coordinates, shape));
    bool isPartial = inside && inside.isVector();
    Layout::Address address = layout.addressOf(k.space, coordinates);
    // A partial vec4 at the end of a row can be stored whole only if it has padding. In a dense
    // tensor, the next row follows immediately.
    bool hasPadding = !layout.isDense() || sizeOf(tensor) == 1 ||
                      shape[layout.getContiguousAxis()] == sizeOf(tensor);
    if (isWholeVector(address) && (!isPartial || hasPadding)) {
      k.when(isPartial ? inside[0] : inside,
             [&] { storeVector(address.texel, isPartial ? select(inside, value, 0) : value); });
    } else if (Index pair = isPartial ? Index() : pairAt(coordinates)) {
      k.when(inside, [&] { storePair(pair, value); });
    } else if (value.isVector()) {
      for (int64_t component : llvm::seq(kComponents))
        if (failed(store(k.atComponent(coordinates, component), value[component])))
          return failure();
    } else if (sizeOf(tensor) == 1) {
      Val zero = k.constant(value.getType(), 0);
      k.when(inside, [&] { storeVector(address.texel, k.vector({value, zero, zero, zero})); });
    } else if (!layout.isImage() && bits >= 32) {
      k.when(inside, [&] {
        k.write(tensor, layout.offsetOf(k.space, coordinates),
                bits == 32 ? value : k.vector(wordsOf(value)));
      });
    } else {
      return failure();
    }
    return success();
  }

private:
  /// Returns whether the four components are exactly one vec4 or texel, in order.
  bool isWholeVector(const Layout::Address &address) {
    return address.component == k.component() && !dependsOn(address.texel, k.component());
  }

  /// If components 0 and 1 address one float of a buffer, and 2 and 3 the next, as for a gate's
  /// result, returns the position of that aligned pair. Otherwise returns null.
  Index pairAt(ArrayRef<Index> coordinates) {
    Index offset = layout.offsetOf(k.space, coordinates);
    Index pair = k.space.simplify(offset.floorDiv(2));
    bool isPair = !layout.isImage() && isa<FloatType>(storage) && !dependsOn(pair, k.component()) &&
                  k.space.simplify(offset % 2) == k.component().floorDiv(2);
    return isPair ? pair : Index();
  }

  Val rounded(Val value) const {
    if (!storage.isF16() || (!layout.isImage() && packsToNearest(target)))
      return value;
    auto argument = cast<BlockArgument>(tensor);
    auto function = cast<func::FuncOp>(argument.getOwner()->getParentOp());
    return roundForStorage(value, !!function.getArgAttr(argument.getArgNumber(), kInRange),
                           needsWorkaround(target, Workaround::RoundBySelect));
  }

  void storePair(Index position, Val value) {
    value = rounded(value);
    k.write(tensor, position,
            bits == 32 ? k.vector({value[0], value[2]})
                       : packNarrow(k.vector({value[0], value[2], value[0], value[2]}))[0]);
  }

  Type words(int64_t count) const { return count == 1 ? k.i32 : VectorType::get(count, k.i32); }

  bool canSample(ArrayRef<Index> texel) const {
    return usesSampler(target) && layout.isImage() && sampler.canAddress(texel);
  }

  /// Loads with zero padding in a single sample, using the image's border. Returns null if that is
  /// not possible.
  Val loadOrZero(ArrayRef<Index> coordinates) {
    Layout::Address address = layout.addressOf(k.space, coordinates);
    std::optional<int64_t> component = constantOf(address.component);
    if (!canSample(address.texel) || dependsOn(address.texel, k.component()) ||
        (!component && !isWholeVector(address)))
      return {};
    Bounds unguarded;
    for (auto [axis, bound] : llvm::enumerate(boundsOf(coordinates, shapeOf(tensor)))) {
      if (layout.endsAtBorder(static_cast<int64_t>(axis)))
        continue;
      // The padding components of the last texel are already zero, so test only the texel's
      // position.
      bool isPacked = std::cmp_equal(axis, layout.getContiguousAxis());
      unguarded.push_back(
          isPacked ? Bound{bound.index.floorDiv(kComponents), ceilDiv(bound.extent, kComponents)}
                   : bound);
    }
    Val inside = k.mask(unguarded);
    Val texel = sampler.read(tensor, address.texel, inside ? inside[0] : inside);
    return component ? texel[*component] : texel;
  }

  Val imageCoordinate(Index coordinate, int64_t extent) {
    // NVIDIA's driver 580 fetches zeros where adding a constant makes a negative sum positive, as
    // in 1 - y. A clamp between the sum and the fetch avoids that. All targets get it, because any
    // module may be loaded on that driver.
    auto sum = dyn_cast<AffineBinaryOpExpr>(coordinate);
    if (sum && sum.getKind() == AffineExprKind::Add && k.space.range(sum.getLHS()).min < 0)
      return k.emit(k.clamp(k.emit(coordinate), extent));
    return k.emit(k.clamp(coordinate, extent));
  }

  Val loadVector(ArrayRef<Index> texel) {
    if (layout.isImage()) {
      auto holds = [&](const Bound &bound) { return k.space.alwaysHolds(bound); };
      if (canSample(texel) && !llvm::all_of(boundsOf(texel, layout.getImageShape()), holds))
        return sampler.read(tensor, texel, {});
      Vals at;
      for (auto [coordinate, extent] : llvm::zip_equal(texel, layout.getImageShape()))
        at.push_back(imageCoordinate(coordinate, extent));
      return k.make<TextureLoadOp>(VectorType::get(kComponents, k.f32), tensor, at[2], at[1],
                                   at[0]);
    }
    Index position = k.clamp(texel[0], layout.getTexelCount());
    if (bits == 32)
      return k.read(tensor, position, VectorType::get(kComponents, arithmeticType(storage)));
    if (bits == 64)
      return k.vector(kComponents, [&](int64_t component) {
        Val pair = k.read(tensor, position * kComponents + component, words(2));
        Val low = pair[0].convert<arith::ExtUIOp>(k.i64);
        return low | (pair[1].convert<arith::ExtUIOp>(k.i64) << 32);
      });
    Val raw = readNarrow(texel[0]);
    if (storage.isF16())
      return unpackHalves({raw[0], raw[1]});
    Val fields = k.vector(kComponents, [&](int component) {
      return raw[component * bits / 32] >> component * bits % 32;
    });
    return fromBits(fields, storage);
  }

  /// Loads a single 8- or 16-bit element of a buffer, such as the scale of a quantization group.
  Val loadNarrowElement(Index offset) {
    int64_t perWord = 32 / bits, count = layout.getTexelCount() * kComponents / perWord;
    Val word = k.read(tensor, k.clamp(offset.floorDiv(perWord), count), k.i32);
    Val field = binary<arith::ShRUIOp>(word, k.emitWord(offset % perWord * bits));
    return storage.isF16() ? unpackHalves(field)[0] : fromBits(field, storage);
  }

  /// Reads the words that hold a vec4 of 8- or 16-bit elements. If its position within an aligned
  /// 16-byte block is constant, it reads the whole block, so that neighbouring loads merge into
  /// one.
  Val readNarrow(Index texel) {
    int64_t count = layout.getTexelCount(), size = bits / 8, perVector = kComponents / size;
    std::optional<int64_t> place = constantOf(k.space.simplify(texel % perVector));
    if (!place || count % perVector != 0)
      return k.read(tensor, k.clamp(texel, count), words(size));
    Val all =
        k.read(tensor, k.clamp(texel.floorDiv(perVector), count / perVector), words(kComponents));
    auto word = [&](int64_t number) { return all[*place * size + number]; };
    return size == 1 ? word(0) : k.vector(size, word);
  }

  Vals wordsOf(Val wide) const {
    return {wide.convert<arith::TruncIOp>(k.i32),
            shiftUnsigned(wide, 32).convert<arith::TruncIOp>(k.i32)};
  }

  void storeVector(ArrayRef<Index> texel, Val value) {
    value = rounded(value);
    if (layout.isImage()) {
      Vals at = llvm::map_to_vector(texel, [&](Index coordinate) { return k.emit(coordinate); });
      k.create<TextureStoreOp>(value, tensor, at[2], at[1], at[0]);
    } else if (bits == 64) {
      for (int64_t component : llvm::seq(kComponents))
        k.write(tensor, texel[0] * kComponents + component, k.vector(wordsOf(value[component])));
    } else if (bits == 32) {
      k.write(tensor, texel[0], value);
    } else {
      writeNarrow(texel[0], packNarrow(value));
    }
  }

  /// Writes the words of a vec4 of 8- or 16-bit elements. If this block has stored the other half
  /// of an aligned pair, and the kernel does not read the buffer, one store takes both.
  void writeNarrow(Index texel, Val words) {
    std::optional<int64_t> place = constantOf(k.space.simplify(texel % 2));
    Index pair = k.space.simplify(texel.floorDiv(2));
    std::tuple key{k.getOpBuilder().getInsertionBlock(), tensor, pair};
    BufferStoreOp first = place == 1 ? evenStores.lookup(key) : BufferStoreOp();
    if (!first || llvm::any_of(tensor.getUsers(), llvm::IsaPred<LoadOp, BufferLoadOp>)) {
      auto store = k.create<BufferStoreOp>(words, tensor, k.emit(texel));
      if (place == 0)
        evenStores[key] = store;
      return;
    }
    int64_t size = bits / 8;
    k.write(tensor, pair, k.vector(2 * size, [&](int64_t i) {
      return (i < size ? k.wrap(first.getValue()) : words)[i % size];
    }));
    evenStores.erase(key);
    first.erase();
  }

  Val packNarrow(Val value) {
    if (storage.isF16())
      return k.vector(packHalves(value));
    Val fields = toBits(value, storage);
    if (!storage.isInteger(1))
      fields = fields & ((1 << bits) - 1);
    Vals packed(bits / 8, k.constant(k.i32, 0));
    for (int component : llvm::seq<int>(kComponents))
      packed[component * bits / 32] = packed[component * bits / 32] | fields[component]
                                                                          << component * bits % 32;
    return bits == 8 ? packed[0] : k.vector(packed);
  }

  kernel::Builder &k;
  Sampler &sampler;
  EvenStores &evenStores;
  const Target &target;
  Value tensor;
  Layout layout;
  Type storage;
  int bits;
};

template <typename Op>
Coordinates coordinatesOf(kernel::Builder &k, Op op) {
  Coordinates variables =
      llvm::map_to_vector(op.getVariables(), [&](Value value) { return k.variable(value); });
  return k.space.simplify(compose(op.getMap().getResults(), variables));
}

} // namespace

LogicalResult lowerAccesses(func::FuncOp function, const CompileOptions &options) {
  OpBuilder builder(function.getContext());
  kernel::Builder k(builder, function);
  Sampler sampler(k, needsWorkaround(options.target, Workaround::SlantSamples));
  EvenStores evenStores;

  // Register the variables outermost first, so that the loop-invariant part of each simplified sum
  // is a subexpression.
  SmallVector<Operation *> accesses;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      sampler.addLoop(k.variable(loop.getInductionVar()));
    else if (op->getNumResults() == 1 && op->getResult(0).getType().isIndex() &&
             llvm::any_of(op->getUsers(), llvm::IsaPred<LoadOp, StoreOp>))
      k.variable(op->getResult(0));
    if (isa<LoadOp, StoreOp>(op))
      accesses.push_back(op);
  });

  for (Operation *op : accesses) {
    builder.setInsertionPoint(op);
    if (auto load = dyn_cast<LoadOp>(op)) {
      Val value = AccessLowering(k, sampler, evenStores, options.target, load.getTensor())
                      .load(coordinatesOf(k, load), load.getFillAttr());
      load.replaceAllUsesWith(isa<VectorType>(load.getType()) ? k.vec4(value) : value);
      continue;
    }
    auto store = cast<StoreOp>(op);
    if (failed(AccessLowering(k, sampler, evenStores, options.target, store.getTensor())
                   .store(coordinatesOf(k, store), k.wrap(store.getValue()))))
      return store.emitOpError("must write a whole texel of an image or of narrow elements\n")
             << "  write 4 * i + kernel.lane on the packed axis";
  }
  for (Operation *op : accesses)
    op->erase();
  function.walk([](LaneOp component) { component.erase(); });
  return success();
}

} // namespace pumice
