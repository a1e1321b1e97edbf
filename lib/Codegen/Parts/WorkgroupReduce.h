// How teams of threads add up what their members have computed.

#ifndef PUMICE_LIB_CODEGEN_PARTS_WORKGROUPREDUCE_H
#define PUMICE_LIB_CODEGEN_PARTS_WORKGROUPREDUCE_H

#include "Evaluator.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {

/// Texels in shared memory, each of which is combined from the values of one team's members.
class WorkgroupReduce {
public:
  WorkgroupReduce(kernel::Builder &k, const Teams &teams, Index thread, int64_t count,
                  graph::Function combiner);

  /// Gives this thread's value for the first components of a texel. The number may be past the end.
  void write(Index number, ArrayRef<Val> components);
  /// Waits for the workgroup, and combines its values until a read takes at most `left` of them.
  void reduce(int64_t left);
  Val read(Index number) const { return combineParts(number, k.space.constant(0), 1, parts); }

private:
  Index placeOf(Index number, Index part) const { return teams.placeOf(number, count, part); }
  Val combineParts(Index number, Index first, int64_t stride, int64_t many) const;

  kernel::Builder &k;
  Teams teams;
  Index thread;
  int64_t count, parts;
  graph::Function combiner;
  Value array;
};

} // namespace pumice::codegen

#endif // PUMICE_LIB_CODEGEN_PARTS_WORKGROUPREDUCE_H
