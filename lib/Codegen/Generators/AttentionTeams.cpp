// Attention in registers, for a few queries at a time.
//
// Neighbouring threads read slices of one key, so that their loads are adjacent, and add up their
// products through shared memory. Each part of the team has its own keys and its own peak, and the
// parts only meet at the end. A team of one thread needs no shared memory and no barrier.

#include "../Parts/AttentionKernel.h"
#include "pumice/Schedule/Analysis/SharedMemory.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

class TeamGenerator : AttentionKernel {
public:
  TeamGenerator(const KernelContext &context, AttentionTeamsAttr schedule)
      : AttentionKernel(context), schedule(schedule), board(schedule, attention),
        slices(schedule.getSlices()), parts(schedule.getParts()), keys(schedule.getKeys()),
        depthTexels(texelsInSlice(schedule, attention.depth())),
        widthTexels(texelsInSlice(schedule, attention.width())), axis(teamAxisOf(attention)) {}

  void run() {
    Extents grid = extents;
    grid[axis] = ceilDiv(grid[axis], schedule.getRows());
    Extent groups = ceilDiv(grid.count(), board.teams);
    k.launch(schedule.getThreads(), groups, /*subgroupSize=*/0, maxGroups, [&](Index id) {
      Coordinates place = k.space.delinearize(k.thread(), {board.teams, parts, slices});
      team = place[0];
      part = place[1];
      slice = place[2];
      teamExists = k.mask(Bound{id * board.teams + team, grid.count()});
      corner = k.delinearize(id * board.teams + team, grid);
      corner[axis] = corner[axis] * schedule.getRows();
      for (int64_t row : llvm::seq(schedule.getRows()))
        rows.push_back(rowAt(k.space.constant(row)));
      if (board.size() > 0)
        shared = k.shared(VectorType::get(kComponents, k.f32), board.size());
      mergeParts(attend());
    });
  }

private:
  /// What some keys add up to for one row.
  struct Tally {
    Val peak, sum;
    Vals mixed;
  };

  struct Tallies : SmallVector<Tally, 4> {
    StateParts parts() {
      StateParts all;
      for (Tally &tally : *this)
        all.append({tally.peak, tally.sum, tally.mixed});
      return all;
    }
  };

  Coordinates rowAt(Index number) const {
    Coordinates row = corner;
    row[axis] = row[axis] + number;
    return row;
  }

  /// Rows that share their keys or values share these loads too.
  Vals sliceOf(Operand operand, ArrayRef<Index> row, Index key) {
    int64_t texels = operand == Operand::Values ? widthTexels : depthTexels;
    return llvm::map_to_vector(llvm::seq(texels), [&](int64_t texel) {
      return texelOf(operand, row, key, (slice * texels + texel) * kComponents);
    });
  }

  Tallies attend() {
    for (const Coordinates &row : rows)
      queries.push_back(sliceOf(Operand::Queries, row, k.space.constant(0)));
    Span span = spanOf(rows);
    // Teams that wait for each other take equally many steps.
    Index end = slices > 1 && board.teams > 1 ? attention.keys().toIndex(work.context) : span.end;

    Val zero = k.constant(k.f32, 0);
    Tallies tallies;
    tallies.assign(rows.size(), {lowestPeak(), zero, Vals(widthTexels, k.texel(zero))});
    forEachStep(end, parts * keys, tallies,
                [&](Index step) { takeKeys(tallies, span, (step * parts + part) * keys); });
    return tallies;
  }

  void takeKeys(Tallies &tallies, const Span &span, Index first) {
    Coordinates own = llvm::map_to_vector(llvm::seq(keys),
                                          [&](int64_t key) { return within(span, first + key); });
    // Drivers move no load across a barrier, so all of them come first.
    if (slices > 1) {
      for (const Coordinates &row : rows) {
        for (Operand operand : {Operand::Keys, Operand::Values})
          for (Index key : own)
            sliceOf(operand, row, key);
        for (int64_t key = 0; key < keys; key += kComponents)
          prepareScores(row, first + key);
      }
    }

    Vals products;
    for (auto [row, query] : llvm::zip_equal(rows, queries))
      for (int64_t key = 0; key < keys; key += kComponents)
        products.push_back(k.vector(kComponents, [&](int64_t component) {
          return dot(query, sliceOf(Operand::Keys, row, own[key + component]));
        }));
    addSlices(products);

    const Val *product = products.begin();
    for (auto [row, tally] : llvm::zip_equal(rows, tallies)) {
      Vals scores;
      for (int64_t key = 0; key < keys; key += kComponents)
        scores.push_back(scoresOf(row, first + key, *product++));
      raisePeak(tally, scores);
      for (auto [four, score] : llvm::enumerate(scores)) {
        Val weights = exp(score - tally.peak);
        tally.sum = tally.sum + total(weights);
        for (int64_t component : llvm::seq(kComponents)) {
          Vals value = sliceOf(Operand::Values, row, own[four * kComponents + component]);
          for (auto [mixed, texel] : llvm::zip_equal(tally.mixed, value))
            mixed = mixed + texel * weights[component];
        }
      }
    }
  }

  static Val dot(ArrayRef<Val> left, ArrayRef<Val> right) {
    Val sum;
    for (auto [a, b] : llvm::zip_equal(left, right))
      for (int64_t component : llvm::seq(kComponents))
        sum = sum ? sum + a[component] * b[component] : a[component] * b[component];
    return sum;
  }

  /// All the slices of a part add in the same order, and so end up with the same bits.
  void addSlices(Vals &products) {
    if (slices == 1)
      return;
    auto placeOf = [&](size_t number, Index ofSlice) {
      return (ofSlice + static_cast<int64_t>(number) * slices) * board.lineStride + team * parts +
             part;
    };
    for (auto [number, product] : llvm::enumerate(products))
      k.write(shared, placeOf(number, slice), product);
    k.barrier();
    for (auto [number, product] : llvm::enumerate(products)) {
      product = k.read(shared, placeOf(number, k.space.constant(0)));
      for (int64_t other : llvm::seq<int64_t>(1, slices))
        product = product + k.read(shared, placeOf(number, k.space.constant(other)));
    }
    k.barrier();
  }

  void raisePeak(Tally &tally, ArrayRef<Val> scores) {
    Val peak = tally.peak;
    for (Val score : scores)
      peak = max(peak, highest(score));
    Val shrink = exp(tally.peak - peak);
    tally.peak = peak;
    tally.sum = tally.sum * shrink;
    for (Val &mixed : tally.mixed)
      mixed = mixed * shrink;
  }

  /// The records of one round.
  struct Round {
    int64_t start, parts;
  };

  Index recordOf(Round round, Index row, Index ofPart) const {
    return ((team * schedule.getRows() + row) * round.parts + ofPart) * board.recordSize() +
           round.start;
  }

  /// Hands on texels from `texel` on: to the next round, or to the result if no other part is left.
  void handOn(const Tally &tally, Round round, Index row, Index ofPart, Index texel) {
    Index record = recordOf(round, row, ofPart);
    for (auto [number, mixed] : llvm::enumerate(tally.mixed)) {
      Index own = texel + static_cast<int64_t>(number);
      if (round.parts == 1)
        finish(rowAt(row), own * kComponents, mixed, tally.sum, teamExists);
      else
        k.write(shared, record + own, mixed);
    }
    if (round.parts > 1)
      k.when(k.mask(Bound{texel, 1}), [&] {
        k.write(shared, record + board.mixedTexels,
                k.vector({tally.peak, tally.sum, tally.sum, tally.sum}));
      });
  }

  /// One texel of the parts `first`, `first + stride` and so on.
  Tally merge(Round round, Index row, Index first, int64_t stride, Index texel) {
    Coordinates records;
    Vals statistics;
    for (int64_t other = 0; other < round.parts; other += stride) {
      records.push_back(recordOf(round, row, first + other));
      statistics.push_back(k.read(shared, records.back() + board.mixedTexels));
    }
    Val zero = k.constant(k.f32, 0);
    Tally all{lowestPeak(), zero, {k.texel(zero)}};
    for (Val each : statistics)
      all.peak = max(all.peak, each[0]);
    for (auto [record, each] : llvm::zip_equal(records, statistics)) {
      Val shrink = exp(each[0] - all.peak);
      all.sum = all.sum + each[1] * shrink;
      all.mixed[0] = all.mixed[0] + k.read(shared, record + texel) * shrink;
    }
    return all;
  }

  void mergeParts(const Tallies &tallies) {
    Round round{0, parts};
    for (int64_t row : llvm::seq(schedule.getRows()))
      handOn(tallies[row], round, k.space.constant(row), part, slice * widthTexels);
    while (round.parts > 1) {
      k.barrier();
      Round next{round.start + board.roundSize(round.parts),
                 TeamRecords::partsAfterRound(round.parts)};
      Extents jobs = {schedule.getRows(), next.parts, ceilDiv(attention.width(), kComponents)};
      k.repeat(ceilDiv(jobs.count(), parts * slices), [&](Index turn) {
        Index number = (turn * parts + part) * slices + slice;
        k.when(k.mask(Bound{number, jobs.count()}), [&] {
          Coordinates job = k.delinearize(number, jobs);
          handOn(merge(round, job[0], job[1], next.parts, job[2]), next, job[0], job[1], job[2]);
        });
      });
      round = next;
    }
  }

  AttentionTeamsAttr schedule;
  TeamRecords board;
  int64_t slices, parts, keys, depthTexels, widthTexels;
  size_t axis;

  Value shared;
  Index team, part, slice;
  Val teamExists;
  /// The team's first row, and all of them.
  Coordinates corner;
  SmallVector<Coordinates> rows;
  /// This thread's slice of each.
  SmallVector<Vals, 4> queries;
};

} // namespace

void generate(const KernelContext &context, AttentionTeamsAttr schedule) {
  TeamGenerator(context, schedule).run();
}

} // namespace pumice::codegen
