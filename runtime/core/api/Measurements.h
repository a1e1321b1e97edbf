// What a model's benchmark and profile take and give.

#ifndef PUMICE_CORE_API_MEASUREMENTS_H
#define PUMICE_CORE_API_MEASUREMENTS_H

#include "core/HostTensor.h"
#include "core/Timing.h"

namespace pumice {

/// How often a measurement is repeated.
struct Sampling {
  /// Runs are discarded for this long, and at least one is, while caches fill and clocks rise.
  Duration warmUp = std::chrono::milliseconds(100);
  /// Samples are then taken for this long, pauses included, within the bounds below.
  Duration duration = std::chrono::milliseconds(500);
  /// A pause before each sample, for devices that slow down when they get hot.
  Duration coolDown{};
  size_t minSamples = 5;
  size_t maxSamples = 1000;
};

struct Benchmark {
  struct Sample {
    double hostMs;
    double deviceMs;
  };

  /// The medians of the samples.
  double hostMs;
  double deviceMs;
  std::vector<Sample> samples;
  Clock clock;
};

struct Profile {
  struct Operand {
    /// The element type in memory, and the logical shape when the dispatch last ran.
    HostType type;
    schema::Scope scope;
    bool isWritten;
  };

  struct Row {
    std::string kernel;
    std::vector<std::string> nodes;
    std::string schedule;
    std::vector<Operand> operands;
    /// How often it is dispatched in one run. The numbers below are totals over all those times.
    uint64_t count;
    /// Arithmetic operations, and the least bytes that must be moved. Each is 0 if not known.
    uint64_t operations;
    uint64_t bytes;
    /// The median, with nothing else running.
    double deviceUs;
  };

  /// One for each dispatch, in the plan's order.
  std::vector<Row> rows;
  /// The median of whole runs, in which dispatches overlap.
  double runUs;
  Clock clock;
  /// The device's name.
  std::string device;
};

} // namespace pumice

#endif // PUMICE_CORE_API_MEASUREMENTS_H
