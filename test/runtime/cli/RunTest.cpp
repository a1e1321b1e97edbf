#include "cli/Run.h"

#include "cli/Npy.h"
#include "support/ModuleBuilder.h"

namespace pumice::cli {
namespace {

class RunCommand : public testing::Test {
protected:
  RunCommand() {
    ModuleBuilder builder;
    uint32_t first = builder.addSum({builder.addInput("x")}, builder.addOutput("../y"));
    builder.addSum({first}, builder.addOutput("..:y"));
    builder.build()->save(options.module);
    writeNpy(input, viewOf({1, 2, 3, 4}));
  }

  std::string getReport() const {
    std::ostringstream report;
    run(options, report);
    return report.str();
  }

  auto runningWith(std::vector<std::string> inputs) {
    options.inputs = std::move(inputs);
    return [this] { getReport(); };
  }

  TemporaryFolder folder;
  std::string input = folder / "x=1.npy";
  RunOptions options{.module = folder / "model.pumice", .sampling = kThreeSamples};
};

TEST_F(RunCommand, WritesEachOutputToAFileOfItsOwnWithinTheFolder) {
  options.inputs = {"x=" + input};
  options.outputFolder = folder / "new/folder";
  EXPECT_THAT(getReport(), HasSubstr("input   x: float32[4]\n"));
  EXPECT_THAT(valuesOf(readNpy(options.outputFolder / ".._y.npy")), ElementsAre(2, 3, 4, 5));
  EXPECT_THAT(valuesOf(readNpy(options.outputFolder / ".._y_.npy")), ElementsAre(3, 4, 5, 6));
}

TEST_F(RunCommand, SaysWhichInputsAreRandom) {
  EXPECT_THAT(getReport(), HasSubstr("x: float32[4], random"));
}

TEST_F(RunCommand, TakesAnySizeInRangeAndMakesRandomInputsToMatch) {
  ModuleBuilder builder = makeRows();
  builder.addInput("w");
  builder.setRows("w", builder.getEntry().inputs[0]->extents[0]);
  builder.build()->save(options.module);
  EXPECT_THAT(getReport(), HasSubstr("w: float32[4, 4], random"));

  Floats values = countFrom(0, 20);
  writeNpy(input, {{DataType::F32, {2, 4}}, values.data()});
  options.inputs = {"x=" + input};
  options.outputFolder = folder / "results";
  EXPECT_THAT(getReport(), HasSubstr("w: float32[2, 4], random"));
  EXPECT_EQ(valuesOf(readNpy(options.outputFolder / "y.npy")), countFrom(1, 8));

  writeNpy(input, {{DataType::F32, {5, 4}}, values.data()});
  EXPECT_THAT(runningWith({"x=" + input}), fails(BadInput, "'x' is 5", "1..4"));
}

TEST_F(RunCommand, MeasuresOnlyWhenAsked) {
  EXPECT_THAT(getReport(), testing::EndsWith("..:y: float32[4]\n"));
  options.benchmark = options.profile = true;
  EXPECT_THAT(getReport(), testing::AllOf(HasSubstr("Median of 3 runs"), HasSubstr("sum1 (node1)"),
                                          HasSubstr("all 2 dispatches")));
}

TEST_F(RunCommand, RefusesWrongInputs) {
  EXPECT_THAT(runningWith({"x.npy"}), fails(BadInput, "NAME=FILE.npy"));
  EXPECT_THAT(runningWith({"x=" + input, "x=" + input}), fails(BadInput, "'x' is given twice"));
  EXPECT_THAT(runningWith({"w=" + input}), fails(BadInput, "no input 'w'"));
}

TEST_F(RunCommand, FailsIfItCannotWriteTheOutputs) {
  options.outputFolder = input;
  EXPECT_THAT(runningWith({}), fails(BadInput, "cannot write", input));
}

TEST(DevicesCommand, PrintsEachSpec) {
  std::ostringstream report;
  printDevices(report);
  EXPECT_THAT(report.str(), HasSubstr("vulkan:0: "));
}

} // namespace
} // namespace pumice::cli
