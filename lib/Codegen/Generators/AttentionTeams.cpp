// Attention in registers, for a few queries at a time.
//
// A team of threads takes a few rows. It splits the keys into `parts`, and the features into
// `slices`, so that neighbouring threads read adjacent memory. For each block of its part's keys:
//   1. A thread multiplies its slices of the queries and the keys, and the slices all-reduce.
//   2. It updates the part's online softmax, and adds its slice of the weighted values.
// The parts merge only at the end. A team of one thread needs no shared memory and no barrier.

#include "../Parts/AttentionKernel.h"
#include "../Parts/WorkgroupReduce.h"

namespace pumice::codegen {
namespace {

using namespace kernel;

struct TeamGenerator : AttentionKernel {
  AttentionTeamsAttr schedule;
  AttentionPartials layout{schedule, attention};
  int64_t slices = schedule.getSlices(), parts = schedule.getParts(), keys = schedule.getKeys();
  int64_t keyVec4s = vec4sInSlice(schedule, attention.keySize());
  int64_t valueVec4s = vec4sInSlice(schedule, attention.valueSize());
  Teams teams{schedule.getThreads(), parts * slices};
  size_t axis = teamAxisOf(attention);

  Index thread, team, part, slice;
  Val teamExists;
  /// The team's first row.
  Coordinates corner;
  /// The workgroup's last row, if no other row of it sees a later key. Otherwise it is empty.
  Coordinates lastRow;
  Value sharedArray;

  /// What a thread holds of one row: its slices of the query and the output, and its part's
  /// softmax.
  struct Row {
    Coordinates at;
    Vals query;
    OnlineSoftmax softmax;
    Accumulator output;

    auto carried() { return std::tie(softmax, output.sums); }
  };

  void run() {
    Extents grid = rowExtents;
    grid[axis] = ceilDiv(grid[axis], schedule.getRows());
    // If a workgroup has the queries of only one head, its last query sees the most keys.
    bool stopsTogether = meets() && causalBound && axis + 1 == grid.size() &&
                         grid[axis].bound() >= 2 * teams.count();
    if (stopsTogether)
      grid[axis] = ceilDiv(grid[axis], teams.count()) * teams.count();
    launch(teams.threads, ceilDiv(grid.count(), teams.count()), 0, [&](Index id) {
      thread = k.thread();
      team = teams.teamOf(thread);
      part = thread.floorDiv(slices) % parts;
      slice = thread % slices;
      teamExists = k.mask(Bound{id * teams.count() + team, grid.count()});
      corner = k.delinearize(id * teams.count() + team, grid);
      corner[axis] = corner[axis] * schedule.getRows();
      if (stopsTogether) {
        lastRow = k.delinearize(id * teams.count() + (teams.count() - 1), grid);
        lastRow[axis] = lastRow[axis] * schedule.getRows() + (schedule.getRows() - 1);
      }
      if (layout.size() > 0)
        sharedArray = k.shared(VectorType::get(kComponents, k.f32), layout.size());
      mergeAndStore(attend());
    });
  }

  /// Whether several teams meet at barriers, so that they must run equally many iterations.
  bool meets() const { return slices > 1 && teams.count() > 1; }

  Coordinates rowAt(Index number) const {
    Coordinates row = corner;
    row[axis] = row[axis] + number;
    return row;
  }

  /// Rows that share their keys or values share these loads too.
  Vals loadSlice(Operand operand, ArrayRef<Index> row, Index key) {
    graph::Access access = accessOf(operand);
    int64_t count = operand == Operand::Values ? valueVec4s : keyVec4s;
    return llvm::map_to_vector(llvm::seq(count), [&](int64_t vec4) {
      Index feature = (slice * count + vec4) * kComponents + k.component();
      TileLoader::Source source = sourceOf(operand, row, key, feature);
      Val value = k.vec4(group.read(access, source.point));
      return select(k.mask(source.bounds), value, 0);
    });
  }

  std::vector<Row> attend() {
    SmallVector<Coordinates> at;
    SmallVector<Vals, 4> queries;
    for (int64_t row : llvm::seq(schedule.getRows())) {
      at.push_back(rowAt(k.space.constant(row)));
      queries.push_back(loadSlice(Operand::Queries, at.back(), k.space.constant(0)));
    }
    KeyRange range = visibleKeys(at);
    Index end = !lastRow.empty() ? visibleKeys(lastRow).end
                : meets()        ? attention.keys().toIndex(work.context)
                                 : range.end;
    if (!meets() && attention.keys().bound() > parts * keys)
      skipBlocksBefore(at.front(), parts * keys);

    Val zero = k.constant(k.f32, 0);
    std::vector<Row> rows;
    for (auto [row, query] : llvm::zip_equal(at, queries))
      rows.push_back(
          {row, query, {.k = k, .sum = zero}, Accumulator(k, Combiner::sum(k), valueVec4s)});
    forEachBlock(end, parts * keys, rows,
                 [&](Index block) { attendBlock(rows, range, (block * parts + part) * keys); });
    return rows;
  }

  void attendBlock(MutableArrayRef<Row> rows, const KeyRange &range, Index first) {
    Coordinates own = llvm::map_to_vector(
        llvm::seq(keys), [&](int64_t key) { return clampKey(range, first + key); });
    // Drivers move no load across a barrier, so all the loads come first. Only wide slices of
    // several rows leave no registers for the values.
    bool holdsValues = rows.size() == 1 || valueVec4s <= 2;
    if (slices > 1)
      for (const Row &row : rows) {
        for (Operand operand : {Operand::Keys, Operand::Values})
          for (Index key : operand == Operand::Keys || holdsValues ? own : Coordinates())
            loadSlice(operand, row.at, key);
        for (int64_t key = 0; key < keys; key += kComponents)
          prepareScores(row.at, first + key);
      }

    Vals products;
    for (const Row &row : rows)
      for (int64_t key = 0; key < keys; key += kComponents)
        products.push_back(k.vector(kComponents, [&](int64_t component) {
          Val sum;
          for (auto [a, b] :
               llvm::zip_equal(row.query, loadSlice(Operand::Keys, row.at, own[key + component])))
            sum = addDot(sum, a, b);
          return sum;
        }));
    if (slices > 1) {
      WorkgroupReduce(k, {teams.threads, slices}, thread, layout.products, Combiner::sum(k),
                      sharedArray)
          .allReduce(products);
      // The next block, or the records, will overwrite what was just read.
      k.barrier();
    }

    ArrayRef<Val> remaining = products;
    for (auto &[at, query, softmax, output] : rows) {
      Vals scores;
      for (int64_t key = 0; key < keys; key += kComponents)
        scores.push_back(scoresOf(at, first + key, remaining.consume_front()));
      for (Val vec4 : scores)
        softmax.raiseMax(vec4);
      output.scale(softmax.rescale());
      for (int64_t key = 0; key < keys; key += kComponents) {
        Val weights = softmax.weigh(scores[key / kComponents]);
        for (int64_t component : llvm::seq(kComponents)) {
          Vals value = loadSlice(Operand::Values, at, own[key + component]);
          for (int64_t vec4 : llvm::seq(valueVec4s))
            output.add(vec4, value[vec4] * weights[component]);
        }
      }
    }
  }

  /// Each part of a row has a record, with its output and then a vec4 of softmax statistics.
  void mergeAndStore(ArrayRef<Row> rows) {
    WorkgroupReduce records(k, teams, thread, layout.records, Combiner::sum(k), sharedArray);
    Index statistics = k.space.constant(layout.records.inner - 1);
    // Writes some vec4s to a part's record, or to the result if that part is the only one left.
    auto write = [&](const OnlineSoftmax &softmax, ArrayRef<Val> output, Index row, Index toPart,
                     Index first) {
      Index record = team * schedule.getRows() + row;
      for (int64_t i : llvm::seq(std::ssize(output)))
        if (records.parts() == 1)
          finish(rowAt(row), (first + i) * kComponents, output[i], softmax.statistics(),
                 teamExists);
        else
          records.writePartial(first + i, record, toPart, output[i]);
      if (records.parts() > 1)
        k.when(k.mask(Bound{first, 1}),
               [&] { records.writePartial(statistics, record, toPart, softmax.statistics()); });
    };
    for (int64_t row : llvm::seq(schedule.getRows()))
      write(rows[row].softmax, rows[row].output.sums, k.space.constant(row), part,
            slice * valueVec4s);
    auto merge = [&](Index row, Index toPart, Index vec4, int64_t count, auto read) {
      Vals all =
          llvm::map_to_vector(llvm::seq(count), [&](int64_t i) { return read(i, statistics); });
      OnlineSoftmax softmax{k};
      Val output = softmax.merge(all, [&](int64_t i) { return read(i, vec4); });
      write(softmax, output, row, toPart, vec4);
    };
    records.reduceRecords(ceilDiv(attention.valueSize(), kComponents), merge);
  }
};

} // namespace

void generate(const KernelContext &context, AttentionTeamsAttr schedule) {
  TeamGenerator{{context}, schedule}.run();
}

} // namespace pumice::codegen
