#include "WorkgroupReduce.h"

namespace pumice::codegen {

using namespace kernel;

WorkgroupReduce::WorkgroupReduce(kernel::Builder &k, const Teams &teams, Index thread,
                                 int64_t count, graph::Function combiner)
    : k(k), teams(teams), thread(thread), count(count), parts(teams.parts()), combiner(combiner),
      array(k.shared(VectorType::get(kComponents, k.f32), teams.placesFor(count))) {}

void WorkgroupReduce::write(Index number, ArrayRef<Val> components) {
  int64_t together = teams.together();
  Vals values(components);
  if (together > 1)
    for (Val &value : values)
      value = reduceSubgroup(combiner, value);
  values.resize(kComponents, k.constant(k.f32, 0));
  Index member = teams.memberOf(thread);
  k.when(k.mask({{number, count}, {member % together, 1}}),
         [&] { k.write(array, placeOf(number, member.floorDiv(together)), k.vector(values)); });
}

void WorkgroupReduce::reduce(int64_t left) {
  k.barrier();
  while (parts > left) {
    int64_t radix = std::min(kRadix, parts);
    parts /= radix;
    // A thread overwrites only a part that no other reads.
    k.repeat(ceilDiv(count * parts, teams.threads), [&](Index round) {
      Index item = round * teams.threads + thread;
      Index number = item % count, part = item.floorDiv(count);
      k.when(k.mask({{item, count * parts}}), [&] {
        k.write(array, placeOf(number, part), combineParts(number, part, parts, radix));
      });
    });
    k.barrier();
  }
}

Val WorkgroupReduce::combineParts(Index number, Index first, int64_t stride, int64_t many) const {
  Val value = k.read(array, placeOf(number, first));
  for (int64_t part : llvm::seq<int64_t>(1, many))
    value = applyFunction(combiner, k.f32,
                          {value, k.read(array, placeOf(number, first + part * stride))});
  return value;
}

} // namespace pumice::codegen
