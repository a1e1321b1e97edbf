// Lets a kernel that relies on the layout of fragments run on a target without that feature. Each
// 32 threads of the workgroup stand for a subgroup, and exchange their values through shared
// memory. That is far too slow for a policy to choose, but lets the tests run such kernels on any
// device.
//
// An exchange waits for the whole workgroup. So a vote counts all its threads, and all of them take
// a branch that any subgroup needs.

#include "pumice/Kernel/Builder.h"
#include "pumice/Kernel/Fragments.h"
#include "pumice/Kernel/Narrow.h"
#include "pumice/Kernel/Passes.h"

namespace pumice {
namespace {

using namespace kernel;

class Emulator {
public:
  Emulator(kernel::Builder &k, int64_t threads)
      : k(k), threads(threads), thread(k.thread()),
        array(k.shared(VectorType::get(kComponents, k.i32), 2 * threads)) {}

  /// Returns the value that replaces an op's result, or null if the op stays.
  Val replace(Operation *op) {
    return TypeSwitch<Operation *, Val>(op)
        .Case([&](SubgroupIdOp) { return k.emit(thread.floorDiv(kFragmentThreads)); })
        .Case([&](SubgroupThreadIdOp) { return k.emit(thread % kFragmentThreads); })
        .Case<SubgroupShuffleOp, SubgroupAnyOp, FragmentLoadOp, FragmentMulAddOp>(
            [&](auto typed) { return emulate(typed); })
        .Default([](Operation *) { return Val(); });
  }

private:
  Index quad() const { return thread.floorDiv(kQuadSize) % kQuads; }
  Index member() const { return thread % kQuadSize; }

  /// Lets all threads read these vectors. The second starts `threads` after the first.
  void publish(ArrayRef<Val> vectors) {
    k.barrier();
    for (auto [number, vector] : llvm::enumerate(vectors))
      k.write(array, thread + static_cast<int64_t>(number) * threads, k.vec4(vector));
    k.barrier();
  }

  Val emulate(SubgroupShuffleOp op) {
    publish(bitsOf(k.wrap(op.getValue())));
    Val other = k.emit(thread) ^ static_cast<double>(op.getBits());
    return floatOf(k.read(array, k.clamp(other, threads))[0]);
  }

  Val emulate(SubgroupAnyOp op) {
    publish(select(k.wrap(op.getCondition()), k.constant(k.i32, 1), 0));
    Vals any = k.loop(threads, k.constant(k.i32, 0), [&](Index other, const Vals &before) {
      return Vals{before[0] | k.read(array, other)[0]};
    });
    return notEqual(any[0], 0);
  }

  Val emulate(FragmentLoadOp op) {
    Index start = k.variable(op.getOffset());
    auto read = [&](Index line, int64_t vector, Index word) {
      Val words = k.read(op.getTile(), start + line * op.getStride() + vector), chosen = words[0];
      for (int64_t i : llvm::seq<int64_t>(1, kComponents))
        chosen = select(equal(k.emit(word), static_cast<double>(i)), words[i], chosen);
      return chosen;
    };
    return k.vector(kComponents, [&](int64_t word) {
      // Whether the word is in the second half of the rows or columns, and in that of K.
      int64_t outer = op.getRhs() ? word / 2 : word % 2, inner = op.getRhs() ? word % 2 : word / 2;
      if (!op.getTransposed())
        return read(quad() + outer * kQuads, inner, member());
      auto half = [&](int64_t row) {
        Val pair = read(member() * 2 + row + inner * kQuads, outer, quad().floorDiv(2));
        return binary<arith::ShRUIOp>(pair, k.emitWord(quad() % 2 * 16)) & 0xffff;
      };
      Val low = half(0);
      return low | half(1) << 16;
    });
  }

  static Val dot(Val a, Val b, bool ofHalves) {
    if (ofHalves) {
      Val products = unpackHalves(a) * unpackHalves(b);
      return products[0] + products[1];
    }
    Val sum = (a >> 24) * (b >> 24);
    for (int shift : {8, 16, 24})
      sum = sum + (a << shift >> 24) * (b << shift >> 24);
    return sum;
  }

  Val emulate(FragmentMulAddOp op) {
    Val rhs = k.wrap(op.getRhs());
    publish({k.wrap(op.getLhs()), k.vector({rhs[0], rhs[1], rhs[0], rhs[1]})});
    Index first = thread - thread % kFragmentThreads;
    return k.loop(kQuadSize, k.wrap(op.getSum()), [&](Index other, const Vals &sums) {
      Val rows = k.read(array, first + quad() * kQuadSize + other);
      return Vals{sums[0] + k.vector(kComponents, [&](int64_t i) {
        Val column = k.read(array, first + (member() * 2 + i % 2) * kQuadSize + other + threads);
        Val low = dot(rows[i / 2], column[0], sums[0].isFloat());
        return low + dot(rows[i / 2 + 2], column[1], sums[0].isFloat());
      })};
    })[0];
  }

  kernel::Builder &k;
  int64_t threads;
  Index thread;
  Value array;
};

} // namespace

LogicalResult emulateFragments(func::FuncOp function, const CompileOptions &options) {
  if (hasFeature(options.target, schema::Feature::FragmentLayout) ||
      !function.walk([](FragmentMulAddOp) { return WalkResult::interrupt(); }).wasInterrupted())
    return success();
  SmallVector<Operation *> ops;
  function.front().walk([&](Operation *op) { ops.push_back(op); });

  LaunchAttr launch = launchOf(function);
  OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
  kernel::Builder k(builder, function);
  Emulator emulator(k, launch.getThreads());
  for (Operation *op : ops) {
    builder.setInsertionPoint(op);
    if (Val result = emulator.replace(op))
      IRRewriter(builder).replaceOp(op, result);
  }
  function->setAttr(kLaunch, LaunchAttr::get(function.getContext(), launch.getThreads(),
                                             launch.getGroups(), 0, launch.getNeeded()));
  return success();
}

} // namespace pumice
